"""Small LeRobot datasets in which every value and picture tells which frame it is."""

import io
import json

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

FPS, LENGTHS, CAMERA = 10, (40, 25, 33), "observation.images.top"
TASKS = ("pick <b>it</b> up", "put it down", "pick <b>it</b> up")
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


def state_of(episode):
    return (100 * episode + np.arange(LENGTHS[episode])[:, None] + [0, 0.25, 0.5]).astype(np.float32)


def pictures_of(episode):
    """Eight stripes spell 64 x episode + frame in binary, which survives any codec."""
    bits = np.unpackbits((64 * episode + np.arange(LENGTHS[episode], dtype=np.uint8))[:, None], axis=1)
    return np.broadcast_to((40 + 160 * bits).repeat(8, axis=1)[:, None, :, None], (len(bits), 48, 64, 3)).copy()


def spelt(pictures):
    width = pictures.shape[2] // 8
    return np.packbits(pictures[:, 0, width // 2 :: width, 0] > 120, axis=1).ravel().tolist()


def save_video(path, pictures, codec="libx264", fps=FPS):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options={"g": "12"})
        stream.codec_context.height, stream.codec_context.width = pictures.shape[1:3]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())


def as_png(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": None}


def rows_of(episode, pictures):
    frames = np.arange(LENGTHS[episode])
    rows = {
        "observation.state": pa.array(list(state_of(episode)), pa.list_(pa.float32(), 3)),
        "action": pa.array(list(-state_of(episode)[:, :2]), pa.list_(pa.float32(), 2)),
        "next.reward": frames.astype(np.float32),
        "timestamp": (frames / FPS).astype(np.float32),
        "frame_index": frames,
        "episode_index": 0 * frames + episode,
        "index": sum(LENGTHS[:episode]) + frames,
        "task_index": 0 * frames + episode % 2,
    }
    return rows | ({CAMERA: list(map(as_png, pictures_of(episode)))} if pictures == "image" else {})


def save_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=30)


def make(root, version="v3.0", pictures="video", change_rows=lambda rows: rows, change_info=lambda info: None):
    """`pictures` is "video", "image" or None. In v3.0 the first two episodes share their files."""
    features = {
        "observation.state": {"dtype": "float32", "shape": [3], "names": ["hip", "knee", "toe"]},
        "action": {"dtype": "float32", "shape": [2], "names": ["hip", "knee"]},
    }
    if pictures:
        features[CAMERA] = {"dtype": pictures, "shape": [48, 64, 3], "names": ["height", "width", "channels"]}
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 1000, "features": features}
    tables = [pa.table(change_rows(rows_of(episode, pictures))) for episode in range(3)]
    listed = [
        {"episode_index": table["episode_index"][0].as_py(), "length": len(table), "tasks": [task], "operator": who}
        for table, task, who in zip(tables, TASKS, ("Ann", "Bo", "Ann"), strict=True)
    ]
    (root / "meta").mkdir(parents=True)
    (_save_v3 if version == "v3.0" else _save_v2)(root, info, tables, listed, pictures == "video")
    change_info(info)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def _save_v2(root, info, tables, listed, video):
    info |= {"data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet", "video_path": V2_VIDEO}
    for episode, (table, row) in enumerate(zip(tables, listed, strict=True)):
        place = {"episode_chunk": 0, "episode_index": row["episode_index"], "video_key": CAMERA}
        save_table(root / info["data_path"].format(**place), table)
        if video:
            save_video(root / V2_VIDEO.format(**place), pictures_of(episode))
    tasks = [{"task_index": index, "task": task} for index, task in enumerate(TASKS[:2])]
    for name, rows in (("episodes", listed), ("tasks", tasks)):
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _save_v3(root, info, tables, listed, video):
    info |= {"data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet", "video_path": V3_VIDEO}
    for file, episodes in enumerate(([0, 1], [2])):
        place = {"chunk_index": 0, "file_index": file}
        save_table(root / info["data_path"].format(**place), pa.concat_tables([tables[each] for each in episodes]))
        if video:
            pictures = np.concatenate(list(map(pictures_of, episodes)))
            save_video(root / V3_VIDEO.format(video_key=CAMERA, **place), pictures)
            for episode in episodes:
                where = place | {"from_timestamp": LENGTHS[0] / FPS * (episode == 1)}
                listed[episode] |= {f"videos/{CAMERA}/{name}": value for name, value in where.items()}
    save_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listed))
    pd.DataFrame({"task_index": [0, 1]}, list(TASKS[:2])).to_parquet(root / "meta/tasks.parquet")
