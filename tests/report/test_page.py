"""The page in a browser. Most tests share one study, in which the high snippets do harm."""

import csv
import shlex
import subprocess
import sys
import types

import numpy as np
import pytest
from playwright.sync_api import expect
from report.studies import SNIPPET, dataset_in, high_snippets, page_of, study_of

from r2rise.attribution.steps import Finding
from r2rise.errors import InputError
from r2rise.faults.result import CAVEAT, Audit, Fault
from r2rise.report.write import write_audit_report

MARKUP = """</pre></script><img src=x onerror="document.title='run'"> &amp; $c_$"""
DASH = "\N{EN DASH}"
# For a busy machine: nothing here is a test of speed.
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    dataset = dataset_in(folder)
    (results,) = study_of(dataset)
    assert results.summary["curation"]["adopted"]
    facts = {"films": {"episode": {}, "rollout": {}}, "policies": ["all"], "problems": []}
    # The policy agrees on "push", and does the opposite on "turn".
    predicted = {"predicted_frames": np.arange(len(dataset)), "predicted": dataset.actions[None] * [1, -1]}
    results.findings["showcase"] = Finding(facts, predicted)
    keep = results.findings["curation"].arrays["keep"]
    return types.SimpleNamespace(path=page_of(folder, [results]), dataset=dataset, results=results, keep=keep)


def part(page, name):
    return page.locator(f"article:visible [data-part={name}]")


def column(page, label, table="episodes"):
    index = part(page, table).locator("th").all_text_contents().index(label)
    return part(page, table).locator(f"td:nth-child({index + 1})").all_text_contents()


def row(page, index):
    return part(page, "episodes").locator("tbody tr").nth(index)


def on_map(page, frame, episode, frames=(0, 40), episodes=(0, 24)):
    part(page, "map").scroll_into_view_if_needed()
    box = part(page, "map").bounding_box()
    x = box["x"] + 44 + (box["width"] - 44) * (frame + 0.5 - frames[0]) / (frames[1] - frames[0])
    return x, box["y"] + (box["height"] - 22) * (episode + 0.5 - episodes[0]) / (episodes[1] - episodes[0])


def downloaded(page):
    with page.expect_download() as download:
        part(page, "download").click()
    with download.value.path().open() as stream:
        return {(int(r["episode"]), int(r["start"]), int(r["stop"])): int(r["keep"]) for r in csv.DictReader(stream)}


def timeline_colours(page, height):
    """The colour in the middle of each snippet, at a share of the timeline's height."""
    script = """(canvas, height) => [0, 1, 2, 3, 4, 5, 6, 7].map((i) =>
        [...canvas.getContext("2d").getImageData(canvas.width * (i + 0.5) / 8, canvas.height * height, 1, 1).data])"""
    return np.array(part(page, "timeline").evaluate(script, height))


def test_the_table_lists_every_episode_and_sorts(visit, study):
    page = visit(study.path)
    table = study.results.table("episodes.csv")
    page.get_by_role("button", name="Influence").click()
    assert column(page, "Episode")[0] == str(table["episode"][-1])
    score, half = column(page, "Influence")[0].replace("\N{MINUS SIGN}", "-").split(" ± ")
    assert (float(score), float(half)) == pytest.approx((table["mean_score"][-1], 1.96 * table["stderr"][-1]), abs=0.06)

    for _ in range(2):
        page.get_by_role("button", name="Return").click()
    assert column(page, "Return")[:2] == ["920", "880"]
    listed = column(page, "Episode")
    page.get_by_role("button", name="Next", exact=True).click()
    assert listed + column(page, "Episode") == [str(episode) for episode in range(23, -1, -1)]
    assert column(page, "Removed")[-1] == f"{np.floor(100 * (1 - study.keep[:8].mean()) + 0.5):.0f}%"


def test_a_study_shows_the_reasons_of_an_audit(visit, study, tmp_path):
    reasons = ["<b>frozen</b>" if episode == 7 else "" for episode in range(24)]
    page = visit(page_of(tmp_path, [study.results], reasons=reasons))
    part(page, "filter").select_option("Flagged")
    assert (column(page, "Episode"), column(page, "Reason")) == (["7"], ["<b>frozen</b>"])


def test_an_episode_plays_pauses_steps_and_scrubs_with_its_pictures(visit, tmp_path):
    dataset = dataset_in(tmp_path, 4, images=True, discrete=True)
    results = study_of(dataset, np.arange(32) < 8, masks=10, curation={"budget": 0})
    page = visit(page_of(tmp_path, results), "#episode=1&frame=30")

    def shows(frame):
        expect(part(page, "counter")).to_have_text(f"frame {frame} of 39")
        grey = """(frame) => {
            const context = new OffscreenCanvas(1, 1).getContext("2d");
            context.drawImage(document.querySelector("video"), 0, 0, 1, 1);
            return Math.abs(context.getImageData(0, 0, 1, 1).data[0] - 4 * frame) < 2 }"""
        page.wait_for_function(grey, arg=frame)

    shows(30)
    page.get_by_label("Next frame").click()
    shows(31)
    part(page, "scrubber").fill("7")
    shows(7)
    page.get_by_label("Previous frame").click()
    shows(6)
    assert page.locator(".lanes .scale span").all_text_contents() == ["left", "stay", "right"]
    assert page.locator(".lanes output").inner_text() == ["left", "stay", "right"][dataset.actions[46]]

    part(page, "speed").select_option("0.25")
    page.get_by_label("Play").click()
    expect(part(page, "counter")).not_to_have_text("frame 6 of 39")
    page.get_by_label("Pause").click()
    paused = part(page, "counter").inner_text()
    page.wait_for_timeout(500)
    assert part(page, "counter").inner_text() == paused
    part(page, "speed").select_option("4")
    page.get_by_label("Play").click()
    shows(39)


def test_traces_have_names_their_own_scales_and_the_policys_actions(visit, study):
    page = visit(study.path, "#episode=3&frame=12")
    expect(page.locator(".trace")).to_have_count(4)
    assert page.locator(".trace figcaption span").all_text_contents()[:2] == ["turn", "push"]
    page.get_by_role("button", name="Show all 5").click()
    charts = {chart.locator("figcaption span").inner_text(): chart for chart in page.locator(".trace").all()}
    assert charts["odometer"].locator("output").inner_text() == "12,000"
    shown = {
        name: float(charts[name].locator("output").inner_text().replace("\N{MINUS SIGN}", "-"))
        for name in ("push", "noise")
    }
    assert shown == pytest.approx(
        {"push": study.dataset.actions[132, 0], "noise": study.dataset.state[132, 2]}, abs=0.01
    )

    def heights(name, series):
        points = charts[name].locator(f".series-{series}").get_attribute("d")[1:].partition("h")[0].split("L")
        return np.array([float(point.split(",")[1]) for point in points])

    assert np.ptp(heights("noise", 0)) == np.ptp(heights("odometer", 0)) > 0.8
    turn = study.dataset.actions[120:160, 1]
    assert np.corrcoef([turn, heights("turn", 0), heights("turn", 1)])[0] == pytest.approx([1, -1, 1], abs=1e-3)


def test_what_curation_removed_is_marked_and_the_colours_agree(visit, study):
    episode = int(np.abs(study.keep.reshape(-1, 8).mean(axis=1) - 0.5).argmin())
    page, removed = visit(study.path, f"#episode={episode}"), ~study.keep.reshape(-1, 8)[episode]
    assert ((timeline_colours(page, 0.97)[:, 3] > 0) == removed).all()
    red, _, blue, _ = timeline_colours(page, 0.3).T
    assert ((red > blue) == removed).all()
    expect(part(page, "facts")).to_contain_text("removed by curation")


def test_decisions_outlast_a_reload_and_the_command_exports_them(visit, study, tmp_path):
    snippet = int(np.flatnonzero(~study.keep[8:])[0]) + 8
    page = visit(study.path, f"#episode={snippet // 8}&frame={snippet % 8 * SNIPPET}")
    page.get_by_role("group", name="Snippet").get_by_text("Keep").click()
    expect(part(page, "facts")).to_contain_text("kept by you")
    page.goto(f"{study.path.as_uri()}#episode=0")
    expect(part(page, "title")).to_have_text("Episode 0")
    page.get_by_role("group", name="Episode").get_by_text("Remove").click()
    page.reload()
    expect(part(page, "changes")).to_contain_text("no retraining has checked")

    wanted = study.keep.copy()
    wanted[:8], wanted[snippet] = False, True
    rows = list(zip(*study.results.snippets.columns.values(), strict=True))
    assert downloaded(page) == dict(zip(rows, wanted, strict=True))

    dataset = study.dataset
    np.savez(tmp_path / "demos.npz", obs=dataset.state, actions=dataset.actions, episode_ends=dataset.episode_ends)
    with page.expect_download() as download:
        part(page, "download").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    command = shlex.split(page.locator(".command").inner_text())
    subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "curated.npz")["actions"], dataset.actions[wanted.repeat(SNIPPET)])

    part(page, "reset").click()
    assert downloaded(page) == dict(zip(rows, study.keep, strict=True))


def test_why_names_the_region_that_does_harm_and_links_to_an_example(visit, study):
    page = visit(study.path)
    first = page.locator(".common .pattern").first
    assert first.locator("b").inner_text().startswith("“height” is above")
    first.get_by_text("See one").click()
    place = dict(field.split("=") for field in page.url.partition("#")[2].split("&"))
    assert high_snippets(study.dataset)[8 * int(place["episode"]) + int(place["frame"]) // SNIPPET]
    expect(part(page, "title")).to_have_text(f"Episode {place['episode']}")


def test_keys_still_work_after_a_row_has_the_focus(visit, study):
    page = visit(study.path)
    episodes = column(page, "Episode")
    row(page, 0).locator("a").click()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(part(page, "title")).to_have_text(f"Episode {episodes[1]}")
    page.keyboard.press("Tab")
    expect(row(page, 2).locator("a")).to_be_focused()
    before = page.evaluate("scrollY")
    page.keyboard.press("PageDown")
    page.wait_for_function("(before) => scrollY > before", arg=before)


def test_a_click_on_the_map_selects_and_a_double_click_only_zooms_out(visit, study):
    page = visit(study.path)
    page.get_by_role("button", name="Map").click()
    page.mouse.move(*on_map(page, 10, 4))
    page.mouse.down()
    page.mouse.move(*on_map(page, 29, 11), steps=3)
    page.mouse.up()
    page.mouse.click(*on_map(page, 17, 7, (10, 30), (4, 12)))
    expect(part(page, "facts")).to_contain_text(f"Frames 15{DASH}19")
    assert page.url.endswith("episode=7&frame=17")

    page.mouse.dblclick(*on_map(page, 30, 20))
    expect(part(page, "zoomOut")).to_be_hidden()
    page.wait_for_timeout(400)
    assert page.url.endswith("episode=7&frame=17")
    # So slowly that the first click has taken effect.
    page.mouse.click(*on_map(page, 30, 20))
    expect(part(page, "title")).to_have_text("Episode 20")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(part(page, "title")).to_have_text("Episode 7")


def test_the_selection_survives_links_reload_and_back(visit, study):
    page = visit(study.path, "#episode=5&frame=21")
    page.get_by_label("Next frame").click()
    other = column(page, "Episode")[2]
    row(page, 2).click()
    expect(part(page, "title")).to_have_text(f"Episode {other}")
    for move in (page.go_back, page.reload):
        move()
        expect(part(page, "title")).to_have_text("Episode 5")
        expect(part(page, "counter")).to_have_text("frame 22 of 39")
    page.goto(f"{study.path.as_uri()}#view=9&episode=999&frame=x")
    expect(part(page, "title")).to_have_text(f"Episode {column(page, 'Episode')[0]}")


@pytest.mark.parametrize("width", [1280, 390])
def test_choosing_a_row_brings_the_whole_player_onto_the_screen(visit, study, width):
    page = visit(study.path, width=width)
    row(page, 1).click()
    expect(part(page, "player")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".trace").last).to_be_in_viewport()


def test_on_a_phone_charts_let_the_page_scroll_and_numbers_stay_on_one_line(visit, study):
    page = visit(study.path, width=390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    broken = """(cells) => cells.filter((cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getBoundingClientRect().height > 1.8 * parseFloat(getComputedStyle(cell).fontSize) }).length"""
    assert page.locator(".figures dd, td:not(.strip), .value").evaluate_all(broken) == 0

    page.get_by_role("button", name="Map").click()
    touch = page.context.new_cdp_session(page)
    for chart in (part(page, "map"), page.locator(".curves svg").first):
        chart.evaluate("(chart) => chart.scrollIntoView({ block: 'center' })")
        before = page.evaluate("scrollY")
        for kind, y in (("touchStart", 420), ("touchMove", 380), ("touchMove", 300)):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
        page.wait_for_function("(before) => scrollY > before + 50", arg=before)
        touch.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})


def test_dark_mode_follows_the_system_and_repaints_the_strips(visit, study):
    page = visit(study.path, color_scheme="light")
    light = timeline_colours(page, 0.3)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)) < 40")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert timeline_colours(page, 0.3).mean() < light.mean() - 20


def test_a_bare_study_says_what_was_not_done_and_draws_no_false_interval(visit, study, tmp_path):
    settings = {"masks": 20, "curation": {"budget": 0}, "curves": {"shares": [30, 70], "repeats": 1}}
    (results,) = study_of(study.dataset, metric="info.is_success", **settings)
    page = visit(page_of(tmp_path, [results]))
    lone = [point for point in results.findings["curves"].facts["rows"] if point["retrains"] == 1]
    assert page.locator(".curves circle").count() - page.locator(".curves .interval").count() == len(lone) > 0
    assert "interval" not in page.locator(".curves .random circle").first.text_content()
    text = page.locator("main").inner_text()
    assert "Curation was not run" in text
    assert "least important" not in text
    assert {"Mask", "Planted", "Agreement", "Influence"} <= set(page.locator(".words dt").all_text_contents())
    assert "change the policy's success rate" in text
    assert "return" not in " ".join(page.locator(".verdict, [data-section=evidence]").all_inner_texts())


def test_noise_is_faint_unexplained_and_left_whole(visit, study, tmp_path):
    (results,) = study_of(study.dataset, np.zeros(192, bool))
    # An order that Why would explain, if it had signal.
    results.findings["ranking"].arrays["order"] = -study.dataset.state[::SNIPPET, 0]
    page = visit(page_of(tmp_path, [results]))
    assert page.locator(".verdict h2").all_inner_texts() == ["No detectable signal", "Keep all the data"]
    assert page.locator(".pattern").count() == 0
    assert 20 < np.ptp(timeline_colours(page, 0.3)[:, :3], axis=1).max() < 65
    assert set(downloaded(page).values()) == {1}


def test_several_learners_and_names_with_markup(visit, tmp_path):
    dataset = dataset_in(tmp_path, names=[MARKUP, "b", "c"], operators=[MARKUP, "bo"])
    results = study_of(dataset, learners=("bc", "gail"), env=MARKUP)
    source = f"my '{MARKUP}.npz"
    page = visit(page_of(tmp_path, results, MARKUP, MARKUP, source))
    page.locator(".views a").nth(1).click()
    expect(page.locator("article:visible .subject b")).to_have_text(f"{MARKUP} · gail")
    row(page, 0).click()
    page.reload()
    part(page, "traceMore").click()
    assert MARKUP in page.locator("article:visible .trace figcaption span").all_text_contents()
    assert set(column(page, "Group")) == {MARKUP, "bo"}
    assert shlex.split(page.locator(".command:visible").text_content())[:4] == ["r2rise", "export", source, "keep.csv"]
    assert (page.title(), page.locator(".settings").text_content()) == (f"{MARKUP} · r2rise", MARKUP)
    assert page.locator("img").count() == 0


def test_a_group_study_leads_with_its_groups_and_can_drop_one(visit, tmp_path):
    dataset = dataset_in(tmp_path, operators=["ann", "bo", "cy"])
    results = study_of(dataset, np.arange(192) // 8 % 3 == 1, groups="operator", masks=24, curation={"budget": 0})
    page = visit(page_of(tmp_path, results))
    assert page.locator(".verdict h2").first.inner_text() == "“bo” does harm"
    assert page.locator(".verdict .label").first.inner_text() == "bo (8)"
    assert page.locator(".track.accused").count() == 1
    part(page, "filter").select_option("bo")
    assert column(page, "Episode") == [str(episode) for episode in range(1, 24, 3)]
    page.get_by_role("group", name="Group").get_by_text("Remove").click()
    assert {episode for (episode, _, _), keep in downloaded(page).items() if not keep} == set(range(1, 24, 3))


def test_a_study_from_logged_rollouts_claims_no_gain(visit, study, tmp_path):
    (results,) = study_of(study.dataset, scorer="rollouts", episodes=20)
    page = visit(page_of(tmp_path, [results]))
    text = page.locator("main").inner_text()
    assert "scored against logged rollouts" in text
    assert "this page claims no gain" in text
    assert "curation.budget" not in text
    assert "on random masks" not in text
    part(page, "removeWorst").select_option("25")
    order = results.findings["ranking"].arrays["order"]
    assert list(downloaded(page).values()) == list(order > np.quantile(order, 0.25))


def test_an_audit_gives_reasons_and_removes_nothing_unasked(visit, tmp_path):
    dataset = dataset_in(tmp_path, 6)
    faults = [Fault(4, 10, 20, 3.0, "pause", MARKUP), Fault(4, 15, 30, 1.5, "noise", "noisy actions")]
    faults.append(Fault(2, 0, 9, 0.5, "noise", "not flagged"))
    audit = Audit("arm", dataset, faults, dataset.actions * 0, ["No video was found."])
    write_audit_report(tmp_path / "report.html", audit, "arm")
    page = visit(tmp_path / "report.html")
    assert page.locator(".verdict").inner_text().split("\n\n") == ["1 of 6 episodes is flagged", CAVEAT]
    assert "No video was found." in page.locator("main").inner_text()
    assert (column(page, "Episode")[:2], column(page, "Reason")[:2]) == (["4", "2"], [MARKUP, ""])
    assert column(page, "Frames", "stretches") == [f"10{DASH}19", f"20{DASH}29"]
    expect(part(page, "counter")).to_have_text("frame 10 of 39")
    expect(part(page, "facts")).to_contain_text(MARKUP)
    assert set(downloaded(page).values()) == {1}
    part(page, "removeFlagged").click()
    rows = downloaded(page)
    assert [place for place, keep in rows.items() if not keep] == [(4, 10, 20), (4, 20, 30)]
    assert sum(stop - start for _, start, stop in rows) == len(dataset)


def test_an_audit_survives_values_that_are_not_numbers_and_a_missing_video(visit, tmp_path):
    def camera(frames, longest):
        if frames[0] < 40:
            raise InputError("episode 0 has no video.")
        return np.zeros((len(frames), 15, 21, 3), np.uint8)

    dataset = dataset_in(tmp_path, 3)
    dataset.state, dataset.cameras = np.full((120, 3), np.nan, np.float32), {"wrist": camera}
    dataset.actions[5:9] = [np.nan, np.inf]
    write_audit_report(tmp_path / "report.html", Audit("arm", dataset, [Fault(0, 5, 9, 9.0, "NaN", "NaN")], None, []))
    page = visit(tmp_path / "report.html")
    assert page.locator(".trace .series-0").first.get_attribute("d").count(",") == 36
    expect(part(page, "noFilm")).to_be_visible()
    expect(page.get_by_text("episode 0 has no video.")).to_contain_text("pictures of 2 of the 3 episodes")


def test_twenty_thousand_snippets_fit_and_the_page_says_what_it_left_out(visit, tmp_path):
    dataset = dataset_in(tmp_path, 100, 1000, width=64)
    results = study_of(dataset, masks=10, curation={"budget": 0}, curves={"shares": []})
    path = page_of(tmp_path, results)
    assert 13_000_000 < path.stat().st_size < 15_000_000
    page = visit(path)
    expect(part(page, "stretches")).to_contain_text("of 20,000")
    expect(page.locator(".trace").first).to_be_visible()
    expect(page.get_by_text("of the 100 episodes")).to_contain_text("traces of")
    assert page.locator("*").count() < 2000
