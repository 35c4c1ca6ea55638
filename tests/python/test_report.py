"""The report, as text and in a browser."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import ROOT, SMALL, call, refused, rows, succeeds

pytestmark = pytest.mark.release_only
KEYS = "--model gpt-oss-120b --layers 2 --routing lognormal --steps 20 --context 2000"
SWEEP = f"{KEYS} --time-model kernels --hardware h200,b200 --ep 4,8 --requests-per-gpu 4,56,64,900 --top-k 2,4"
QUIET_BROWSER = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET_BROWSER += " --disable-component-update --disable-sync"


def report(words, options=""):
    succeeds(f"{words} -o r.h5")
    succeeds(f"report r.h5 {options}")
    return Path("r.html").read_text()


def without_scripts(page):
    return re.sub(r"<script.*?</script>", "", page, flags=re.S)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in QUIET_BROWSER.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(
        service=webdriver.chrome.service.Service(shutil.which("chromedriver")), options=options
    ) as driver:
        yield driver


@pytest.fixture
def visit(browser):
    """Opens r.html. Afterwards the console must be empty, and nothing else may have been asked for."""

    def open_page(width=1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(Path("r.html").resolve().as_uri())
        return browser

    browser.get_log("performance")
    yield open_page
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")  # draws the plots that are out of sight
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {url for url in asked if not url.startswith("data:")} == {Path("r.html").resolve().as_uri()}


def drawn(page):
    return page.execute_script(
        "return document.querySelector('#plots .cartesianlayer').innerHTML.replace(/trace\\w+/g, '')"
    )


def table_column(page, name):
    script = "return [...document.querySelectorAll('#points tr')].map(row => [...row.cells].map(c => c.textContent))"
    head, *body = page.execute_script(script)
    return [line[head.index(name)] for line in body]


def each_control_changes_the_plot(page):
    selects = page.find_elements("css selector", "#controls select")
    for select in selects:
        before = drawn(page)
        options = select.find_elements("tag name", "option")
        first = next(option for option in options if option.is_selected())
        next(option for option in options if option != first).click()
        assert drawn(page) != before, select.get_attribute("name")
        first.click()
    return [select.get_attribute("name") for select in selects]


def test_it_opens_with_the_point_that_plan_chooses_even_without_scripts():
    page = without_scripts(report(f"run {SWEEP} --usd-per-gpu-hour 2", "--min-user-speed 1500"))
    assert "<h1>gpt-oss-120b on b200 and h200</h1>" in page
    cards = re.findall(r'<div class="card">.*?</div>', page)
    ranked = rows("plan r.h5 --min-user-speed 1500")
    for card, hardware in zip(cards, ("b200", "h200"), strict=True):
        best = next(one for one in ranked if one["hardware"] == hardware)
        assert f"{best['gpu_tokens_per_s']:,.0f} tokens/s per GPU" in card and best["requests_per_gpu"] < 900
        assert f"${best['usd_per_million_tokens']:#.3g}" in card and "Waiting costs" in card and "eight in ten" in card
    assert page.count("<tr>") == 33 and re.search("<th>(.*?)</th>", page)[1].replace("<wbr>", "") == "gpu_tokens_per_s"


def test_it_says_why_nothing_qualifies_and_lists_the_users_guesses():
    page = without_scripts(report(f"run {SMALL} --rest-ms 7.5 --draft-acceptance 0.6", "--min-user-speed 999"))
    assert "No point that fits reaches 999" in page
    assumptions = page.partition('id="assumptions"')[2]
    assert "rest_ms = 7.5" in assumptions and "draft_acceptance = 0.6" in assumptions


def test_controls_hover_sorting_and_choosing(visit):
    report(f"run {SWEEP}", "--min-user-speed 1500")
    page = visit()
    assert each_control_changes_the_plot(page) == ["hardware", "ep", "top_k", "requests_per_gpu", "colour by"]
    traces = page.execute_script("return PLOTS[0].node.data.filter(trace => trace.customdata)")
    assert len({json.dumps([trace["marker"], trace["line"]]) for trace in traces}) == 8
    speeds = sorted(x for trace in traces for x in trace["x"])
    assert speeds == pytest.approx(sorted(one["user_tokens_per_s"] for one in rows("analyze r.h5")), rel=1e-6)
    front = page.execute_script("return PLOTS[0].node.data.find(trace => trace.name === 'Pareto front').x")
    assert sorted(front) == pytest.approx(
        sorted(one["user_tokens_per_s"] for one in rows("plan r.h5") if one["pareto"]), rel=1e-6
    )
    page.execute_script("Plotly.Fx.hover(PLOTS[0].node, [{curveNumber: 1, pointNumber: 0}])")
    assert "top_k: " in page.find_element("css selector", ".hovertext").text
    page.execute_script("PLOTS.at(-1).node.scrollIntoView()")
    page.implicitly_wait(30)
    assert page.find_element("css selector", "#plots figure:last-child .cartesianlayer")
    page.implicitly_wait(0)
    header = page.find_element("xpath", "//th[.='step_ms']")
    for descending in (False, True):
        page.execute_script("arguments[0].click()", header)
        times = [float(text) for text in table_column(page, "step_ms")]
        assert times == sorted(times, reverse=descending)
    page.execute_script("document.querySelector('#points tbody tr').click()")
    assert page.find_element("id", "chosen").text.startswith(f"Point {table_column(page, 'point')[0]}:")


@pytest.mark.parametrize(
    "sweep", ["roofline experts-touched", "roofline expert-roofline", "roofline ep8-from-ep64", "deploy deploy-r1"]
)
def test_a_shipped_report_works_at_a_phones_width(sweep, visit):
    command, name = sweep.split()
    report(f"{command} {ROOT}/configs/sweeps/{name}.toml --steps 16")
    page = visit(390)
    assert len(each_control_changes_the_plot(page)) >= 3
    assert page.execute_script("return document.documentElement.scrollWidth") <= 390


def test_names_stay_text(visit):
    names = ["</script><b>x", "<!--<script>", "<a href='x'>y&amp;", "%{x}$y$"]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(succeeds("presets mixtral-8x7b").stdout)
    report(f'run --model "{",".join(names)}" --ep 2 --requests-per-gpu 4,8 --steps 5 --rest-ms 1')
    page = visit()
    for selector in (".legendtext", "#controls option", "#points td"):
        texts = page.execute_script(f"return [...document.querySelectorAll('{selector}')].map(n => n.textContent)")
        assert set(names) <= set(texts)
    assert page.find_elements("css selector", "a[href='x'], .card b, td b") == []


@pytest.mark.parametrize(
    "words",
    [
        f"run {SMALL} --drift 0.2 --interval 50",
        "run --experts 4 --top-k 4 --ep 1 --tokens-per-gpu 1 --steps 1 --record maxima",
        f"analyze {ROOT}/tests/data/release-0.1.0/sweep.h5",
        "roofline --model kimi-k3 --ep 2,4 --tokens-per-gpu 1,2,3,4,5,6,7,8,9,10 "
        "--hidden 8,16,32,64,128,256,512,999,2000,4000 --rest-ms 1,2,3,4,5 --hbm-gb 10,20,30,40,50",
    ],
    ids=["one", "no-model", "baseline", "5000"],
)
def test_other_results_draw(words, visit):
    report(words)
    assert visit().find_elements("css selector", ".js-plotly-plot .main-svg")


def test_a_result_of_format_1_draws(visit):
    succeeds(f"report {ROOT}/tests/data/release-0.1.0/sweep.h5 -o r.html")
    assert each_control_changes_the_plot(visit())


def test_it_replaces_only_a_report_and_says_how_to_get_the_package():
    succeeds(f"run {SMALL} -o r.h5")
    done = call("report r.h5", env=os.environ | {"MOECARLO_PYTHON": "no-such-python"})
    assert done.returncode == 1 and "pip install" in done.stderr and os.listdir() == ["r.h5"]
    assert succeeds("report r.h5").stdout == succeeds("report r.h5").stdout == "r.html\n"
    Path("mine.html").write_text("mine")
    refused("report r.h5 -o mine.html", "--force")
