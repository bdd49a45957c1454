"""The time from a click on a state to the painted page, in headless Chromium.

Each click adds a finding, so no answer is a repeat. The clock starts at the browser's own time
for the release of the button, and stops after the first frame that holds the new bars. From far
out a click only zooms in, so there the state is set by its key: the same update, with every node to
be painted.
"""

import statistics
import sys
from pathlib import Path

from networks import network
from reporting import ms, require, run_parts, show, timed, under

from sepset.pictures.labels import percent_text
from sepset.runtime.kernels import forced_mode

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from explore_pages import chromium, served, settle  # noqa: E402

TARGETS = {"alarm": 50, "pigs": 300}  # ms
CLICKS = 15

STOPWATCH = """kind => {
  window.lap = new Promise((resolve) => addEventListener(kind, (event) => {
    new MutationObserver((_, observer) => {
      if (document.body.ariaBusy === "true") return;
      observer.disconnect();
      const stop = () => resolve((performance.now() - event.timeStamp) / 1000);
      requestAnimationFrame(() => setTimeout(stop));
    }).observe(document.body, { attributes: true });
  }, { once: true, capture: true }));
}"""


def laps(page, model, count, *, whole):
    """The seconds for each update, and whether the page then shows the library's numbers."""
    names, given, seconds = list(model.variables), {}, []
    for at in range(0, len(names), len(names) // count)[:count]:
        variable = model.variables[names[at]]
        posterior = model.query(variable.name, given).values
        state = min((p, state) for state, p in enumerate(posterior) if p > 0.01)[1]
        given[variable.name] = variable.states[state]
        page.fill("#search", variable.name)
        page.keyboard.press("Enter")
        page.keyboard.press("Escape")
        if whole:
            page.keyboard.press("f")
        settle(page)
        is_far = page.locator("#canvas.far").count()
        if not is_far:
            page.hover(f'.state[data-variable="{at}"][data-state="{state}"]')
            page.mouse.down()
        page.evaluate(STOPWATCH, "keydown" if is_far else "click")
        page.wait_for_timeout(200)  # as a hand would: the zoom and the hover are painted by now
        if is_far:
            page.keyboard.press(str(state + 1))
        else:
            page.mouse.up()
        seconds.append(page.evaluate("window.lap"))
    expected = [p for each in model.marginals(given).values() for p in each.values]
    shown = page.locator(".value").all_text_contents()
    agrees = all(
        text in (percent_text(p), percent_text(p + 1e-9), percent_text(p - 1e-9))
        for text, p in zip(shown, expected, strict=True)
    )
    return seconds, agrees


def rows(browser, options):
    for name, target in TARGETS.items():
        model, medians, slowest = network(options.data, name), {}, {}
        model.marginals()
        for sight, whole in (("zoomed in", False), ("whole graph", True)):
            with served(model) as server:
                page = browser.new_page(viewport={"width": 1360, "height": 800})
                opening = timed(lambda page=page: (page.goto(server.address), settle(page)))
                seconds, agrees = laps(page, model, options.size(CLICKS, quick=2), whole=whole)
                page.close()
            median = statistics.median(seconds)
            medians[sight], slowest[sight] = 1e3 * median, 1e3 * max(seconds)
            times = map(ms, (opening, median, max(seconds)))
            yield [f"{name}, {len(model.variables)} nodes", sight, *times]
            require(agrees, f"the page's bars on {name} are not the library's")
        under(f"the median click on {name}", medians, target, "ms")
        under(f"the slowest click on {name}", slowest, target, "ms")


def clicks(options):
    with forced_mode(compiled=True), chromium() as browser:
        show(
            f"From a click to the painted page, in ms, over {CLICKS} clicks",
            "network | in sight | opening | median | slowest",
            rows(browser, options),
        )


if __name__ == "__main__":
    run_parts(clicks)
