"""An analyst's tasks on the report, in headless Chromium, from local files."""

import os
import shutil
from dataclasses import replace
from itertools import combinations

import networkx
import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import graphclust
from graphclust.graph import keys
from graphclust.graph.edge_weights import build_simple_graph
from tests.support.cli_runner import run_cli_json

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

INJECTION = "window.injected=1"
MARKUP_NAMES = [
    f"</script><script>{INJECTION}</script>",
    f'<img src=x onerror="{INJECTION}">',
    f'<a href="javascript:{INJECTION}">link</a><br>',
    "<!--<script>",
    "=1+1, %{x} $x^2$ ${title} &amp; \"'`\\",
    "Zoë 東京 \u2028 😀",
]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
FLAGS += " disable-sync disable-dev-shm-usage window-size=1280,1000"
N_LARGE = 100_000


class Page:
    """The report that a browser shows."""

    def __init__(self, driver, directory):
        self.driver, self.directory = driver, directory

    def open_report(self, result, name, **options):
        if not (path := self.directory / f"{name}.html").exists():
            result.report(path, **options)
        self.driver.get(path.as_uri())
        self.wait_until("document.body.dataset.ready")
        return self

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait_until(self, expression):
        return WebDriverWait(self.driver, 90, 0.05).until(lambda _: self.evaluate(expression))

    def wait_for_frame(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()
        self.wait_for_frame()

    def press(self, *keystrokes):
        ActionChains(self.driver).send_keys(*keystrokes).perform()
        self.wait_for_frame()

    def get_texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def get_boxes(self, selector):
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect())", selector
        )

    def search(self, query):
        self.find("#search").send_keys(query)
        self.wait_until("document.querySelector('#search-results p')")
        self.wait_for_frame()

    def download(self, selector, name):
        self.click(selector)
        path = self.directory / name
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: path.exists() and path.stat().st_size)
        return path

    def is_marker_visible(self):
        [marker], [area] = self.get_boxes("#marker"), self.get_boxes("#map")
        is_on_screen = 0 < marker["top"] < self.evaluate("innerHeight")
        return is_on_screen and marker["width"] > 0 and is_overlapping(marker, area)


def is_overlapping(first, second):
    sides = (("left", "right"), ("top", "bottom"))
    return all(first[start] < second[end] and second[start] < first[end] for start, end in sides)


@pytest.fixture(scope="module")
def driver():
    chromium, chromedriver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        remedy = "On Debian: sudo apt-get install chromium chromium-driver"
        pytest.fail(f"The browser tests need chromium and chromedriver on PATH. {remedy}", pytrace=False)
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), "host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture(scope="module")
def directory(driver, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(directory)})
    return directory


@pytest.fixture
def page(driver, directory):
    yield Page(driver, directory)
    assert [entry for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture(scope="module")
def small_result():
    """Two cliques, and nodes with markup in their names that link to both and have a low confidence."""
    graph = networkx.disjoint_union(networkx.complete_graph(9), networkx.complete_graph(9))
    graph = networkx.relabel_nodes(graph, {0: "Josefina", 1: "San José", 2: "José", 3: "Søren"})
    ends = list(graph)
    graph.add_edges_from((name, ends[end]) for index, name in enumerate(MARKUP_NAMES) for end in (index, 9 + index))
    result = graphclust.forest_clusters(graph, 2)
    return replace(result, confidence=np.where(np.arange(len(graph)) < 18, 0.95, 0.5))


@pytest.fixture
def small_page(page, small_result):
    options = {"title": MARKUP_NAMES[0], "command": MARKUP_NAMES[1], "titles": {1: MARKUP_NAMES[2]}}
    return page.open_report(small_result, "small", **options)


def test_report_loads_offline_with_consistent_figures(small_page, small_result):
    n_low = str((small_result.confidence.round(2) < 0.7).sum())
    assert small_page.get_texts("#summary b") == ["24", "84", "2", f"{small_result.confidence.mean():.2f}", n_low]
    assert len(small_page.get_texts("#clusters tbody tr")) == 2
    assert str(len(small_page.get_texts("#doubtful tbody tr [data-node]"))) == n_low
    assert len(small_page.get_texts(".chart .main-svg .cartesianlayer")) == 2
    assert "Modularity" in small_page.get_texts("#scores dt")
    assert small_page.evaluate("performance.getEntriesByType('resource')") == []


def test_report_with_markup_in_names_shows_text(small_page, small_result):
    assert small_page.get_texts("h1, #command") == MARKUP_NAMES[:2]
    for name in MARKUP_NAMES:
        small_page.click(f"#doubtful [data-node='{small_result.nodes.index(name)}']")
        assert small_page.get_texts("#details h2") == [name]
        assert small_page.is_marker_visible()
    assert len(small_page.get_texts("#doubtful td:nth-child(4) [data-cluster]")) == len(MARKUP_NAMES)
    assert {"0", "1"} == {
        link.get_attribute("data-cluster")
        for link in small_page.driver.find_elements("css selector", "#details table [data-cluster]")
    }
    assert small_page.get_texts("img, a") == []
    assert small_page.evaluate("window.injected") is None


def test_search_by_keyboard_ignores_accents_and_ranks_exact_match_first(small_page):
    small_page.press(Keys.TAB, "JOSE", Keys.ENTER)
    assert small_page.get_texts("#search-results [data-node]") == ["José", "Josefina", "San José"]
    assert small_page.evaluate("document.activeElement.textContent") == "José"
    assert not is_overlapping(*small_page.get_boxes("#search-results, #map"))
    small_page.press(Keys.ESCAPE, Keys.TAB, Keys.ENTER)
    assert small_page.get_texts("#members h2")[0].endswith(small_page.get_texts("#details h2")[0])


def test_map_responds_to_pointer_and_keyboard(small_page):
    small_page.find("#search").send_keys("soren", Keys.ENTER)
    small_page.wait_for_frame()
    [before] = small_page.get_boxes("#marker")
    small_page.find("canvas").send_keys(Keys.ARROW_LEFT, Keys.ARROW_LEFT, Keys.ARROW_RIGHT)
    small_page.wait_for_frame()
    assert small_page.get_boxes("#marker")[0]["x"] == pytest.approx(before["x"] + 60, abs=1)
    small_page.find("canvas").send_keys("0")
    small_page.wait_for_frame()
    ActionChains(small_page.driver).move_to_element(small_page.find("#marker")).perform()
    assert small_page.get_texts("#tooltip b") == ["Søren"]
    ActionChains(small_page.driver).move_to_element(small_page.find("#map-labels [style*='#2f6fdb']")).click().perform()
    assert small_page.get_texts("#details .caption")[0].startswith("Cluster 0")


def test_report_at_phone_width_fits_and_scrolls_over_charts(small_page):
    send = small_page.driver.execute_cdp_cmd
    send("Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True})
    send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        small_page.open_report(None, "small").click("#clusters [data-cluster='1']")
        assert small_page.evaluate("document.documentElement.scrollWidth") == 360
        assert small_page.evaluate(
            "[...document.querySelectorAll('.scrollable')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        for selector in ("#map", "#heatmap", "#k"):
            small_page.evaluate("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
            small_page.wait_for_frame()
            start = small_page.evaluate("scrollY")
            for kind, y in [("touchStart", 300), *(("touchMove", y) for y in range(320, 440, 20))]:
                send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 180, "y": y}]})
            send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
            small_page.wait_until(f"scrollY < {start - 50}")
    finally:
        send("Emulation.setTouchEmulationEnabled", {"enabled": False})
        send("Emulation.clearDeviceMetricsOverride", {})


def test_report_with_100000_nodes_and_3000_clusters_reaches_every_level_and_member(page):
    nodes = np.arange(N_LARGE)
    labels = np.searchsorted(np.cumsum(np.r_[np.full(10, 4020), np.full(2990, 20)]), nodes, side="right")
    node_keys = keys.Keys([f"node {index}" for index in nodes])
    graph = build_simple_graph(node_keys, nodes[:-3], nodes[3:], np.ones(N_LARGE - 3), None)
    fields = {"levels": np.array([labels // 50, labels]), "confidence": np.linspace(1, 0.5, N_LARGE), "data": graph}
    result = graphclust.Result(labels=labels, keys=node_keys, method="forest", parameters={}, **fields)
    page.open_report(result, "large", attributes={"topic": [f"topic {label}" for label in labels]})
    boxes = page.get_boxes("#map-labels span")
    assert len(boxes) > 5
    assert not any(is_overlapping(*pair) for pair in combinations(boxes, 2))

    page.click("#clusters [data-cluster='3']")
    assert page.get_texts("#details h2") == ["topic 3"]
    assert page.get_texts("#details tr:has([data-cluster]) td") == ["#2 topic 2", "3", "#4 topic 4", "3"]
    members = pd.read_csv(page.download("#download-members", "level-1-cluster-3.csv"))
    assert members["node"].tolist() == [f"node {index}" for index in np.flatnonzero(labels == 3)]
    page.find("#members input").send_keys("16079")
    assert page.get_texts("#members [data-node]") == ["node 16079"]

    page.click("#details nav [data-cluster]")
    assert page.get_texts("#clusters h2, #details h3")[0::2] == ["Down to level 1: 50 clusters", "Clusters at level 0"]
    page.click("#details table [data-cluster='1']")
    assert page.get_texts("#details h2") == ["topic 1"]

    page.search("9999")
    assert page.get_texts("#search-results p") == ["19 found"]
    page.click("#search-results [aria-label='Last page']")
    page.click("#search-results [data-node='99999']")
    assert page.is_marker_visible()
    assert page.get_texts("#details [data-node]") == ["node 99996"]


def test_report_of_anticlusters_shows_means_counts_and_members(page):
    table = pd.DataFrame({"age": np.arange(20.0, 32), "site": ["north", "south"] * 6}, index=list("abcdefghijkl"))
    result = graphclust.anticlusters(table, 3, budget=0.05)
    page.open_report(result, "groups", attributes=table)
    group = table[result.labels == 0]
    cells = dict(zip(page.get_texts("#clusters th"), page.get_texts("#clusters tr:first-child td"), strict=True))
    assert float(cells["age (mean)"]) == pytest.approx(group["age"].mean())
    assert int(cells["site = north (count)"]) == (group["site"] == "north").sum()
    assert cells["Members"] == " · ".join(group.index)


def test_review_queue_shows_records_and_downloads_decisions_for_command_line(page):
    pairs_path, records_path = page.directory / "pairs.csv", page.directory / "records.csv"
    pairs = pd.DataFrame({"source": ["=a", "c, 1", "007"], "target": ["b", "d", "f"], "score": [0.55, 0.6, 0.5]})
    pairs.to_csv(pairs_path, index=False)
    names = [*pairs["source"], *pairs["target"]]
    pd.DataFrame({"id": names, "city": [f"in {name}" for name in names]}).to_csv(records_path, index=False)
    command = ["cluster", pairs_path, "--nodes", records_path, "--method", "entities", "--similarity", "score"]
    command = list(map(str, command))
    run_cli_json(*command, "--report", str(page.directory / "entities.html"))
    page.open_report(None, "entities").find("#review").click()
    decisions = {}
    for key in "nyn":
        pair = tuple(page.get_texts("#review [data-node]"))
        assert page.get_texts("#review .different td") == ["city", *(f"in {name}" for name in pair)]
        decisions[pair] = key == "y"
        page.press(key)
    output = run_cli_json(*command, "--decisions", str(page.download("#download-decisions", "decisions.csv")))
    labels = dict(zip(output["nodes"], output["labels"], strict=True))
    assert len(decisions) == 3
    assert {(first, second): labels[first] == labels[second] for first, second in decisions} == decisions


def test_notebook_html_shows_same_page(page, small_result):
    (path := page.directory / "cell.html").write_text(
        f"<meta charset=utf-8>{small_result._repr_html_()}", encoding="utf-8"
    )
    page.driver.get(path.as_uri())
    page.driver.switch_to.frame(0)
    page.wait_until("document.body?.dataset.ready")
    names = page.get_texts("#doubtful [data-node]")
    page.driver.switch_to.default_content()
    assert set(MARKUP_NAMES) <= set(names)
