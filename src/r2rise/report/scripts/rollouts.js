// The rollouts, side by side under one button and one scrubber. A browser's own controls would cover them.

import { videoAddress } from "#packing";

export function connectRollouts(videos, films, { rolloutPlay, rolloutScrubber }) {
  if (!videos.length) return;
  const playing = () => videos.some((video) => !video.paused);
  const longest = () => Math.max(...videos.map((video) => video.duration || 0));
  const seek = (share) => {
    for (const video of videos) {
      video.pause();
      video.currentTime = share * longest();
    }
  };
  const follow = () => {
    rolloutPlay.ariaLabel = playing() ? "Pause" : "Play";
    if (playing()) rolloutScrubber.value = Math.max(...videos.map((video) => video.currentTime)) / longest();
  };
  for (const video of videos) {
    video.src = videoAddress(films[video.dataset.rollout]);
    // Until they are played, they show how their episodes ended.
    video.onloadedmetadata = () => seek(1);
    Object.assign(video, { onplay: follow, onpause: follow, ontimeupdate: follow });
  }
  rolloutScrubber.oninput = () => seek(rolloutScrubber.valueAsNumber);
  rolloutPlay.onclick = () => {
    if (playing()) return seek(rolloutScrubber.valueAsNumber);
    const unfinished = videos.filter((video) => !video.ended);
    // A pause that comes before playing has begun rejects the promise.
    for (const video of unfinished.length ? unfinished : videos) video.play().catch(follow);
  };
}
