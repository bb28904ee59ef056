import json
import shutil
import subprocess
import webbrowser
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from motionvae.export.web.server import serve_directory
from scripts.commands import play
from scripts.main import main

DRIVE_SCRIPT = Path(__file__).with_name("drive_page.cjs")
PLAYWRIGHT = Path(__file__).parents[2] / "node_modules" / "playwright-core"
CHROMIUM = shutil.which("chromium")
BROWSER_TIMEOUT_SECONDS = 600
MARKUP = "<img src=x onerror=alert(1)>"
DECK_HEIGHT = 1.19  # m, at the top of the course's stairs
TOE_JOINT_HEIGHT = 0.03  # m above the avatar's sole


def send_request(url, path="/", host=None):
    """Return the status and the body of a GET request."""
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers={"Host": host} if host else {})
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture(scope="module")
def screenshot_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("screenshots")


@pytest.fixture(scope="module")
def browser_report(avatar_file, screenshot_directory, tmp_path_factory):
    """What drive_page.cjs reports of a page whose first style and action are named `MARKUP`."""
    if not (CHROMIUM and PLAYWRIGHT.exists()):
        pytest.skip("needs Chromium, and `npm ci` in tests/")
    page_directory = tmp_path_factory.mktemp("page")
    main(["export", "--web", "--rig", str(avatar_file), "-o", str(page_directory)])
    description_path = page_directory / "step.json"
    description = json.loads(description_path.read_text())
    description["actions"][0] = MARKUP
    description["styles"][0]["name"] = MARKUP
    description_path.write_text(json.dumps(description))
    with serve_directory(page_directory) as url:
        command = ["node", DRIVE_SCRIPT, url, screenshot_directory, CHROMIUM]
        return json.loads(subprocess.check_output(command, timeout=BROWSER_TIMEOUT_SECONDS))


def test_page_runs_without_errors(browser_report):
    assert browser_report["errors"] == []


def test_names_are_shown_as_text(browser_report):
    assert sum(MARKUP in label for label in browser_report["labels"]) == 2


def test_keys_drive_avatar_up_stairs(browser_report):
    toe_heights = np.array(browser_report["deck"]["toes"])[:, 1]
    np.testing.assert_allclose(toe_heights, DECK_HEIGHT + TOE_JOINT_HEIGHT, atol=0.04)


def test_wall_stops_avatar(browser_report):
    assert all(-8 < x < -7.3 for x, _, _ in browser_report["wall"]["toes"])


def test_panel_sets_style_and_half_life(browser_report):
    assert browser_report["panel"]["style"] == 6
    assert round(browser_report["panel"]["halfLife"], 3) == 0.1


def test_touch_moves_avatar(browser_report):
    assert browser_report["touch"]["root"][0] > browser_report["panel"]["root"][0] + 1


def test_gamepad_moves_avatar(browser_report):
    assert browser_report["gamepad"]["root"][1] < browser_report["touch"]["root"][1] - 1


def test_page_draws_avatar_and_follows_it(browser_report, screenshot_directory):
    start = np.array(Image.open(screenshot_directory / "start.png"), float)
    deck = np.array(Image.open(screenshot_directory / "deck.png"), float)
    assert start[150:330, 330:390].std() > 20
    assert np.abs(start - deck).mean() > 5


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    """The URL of a served directory, which has a file named "secret" beside it."""
    parent = tmp_path_factory.mktemp("server")
    (parent / "page").mkdir()
    (parent / "page" / "index.html").write_text("page")
    (parent / "secret").write_text("secret")
    with serve_directory(parent / "page") as url:
        yield url


def test_server_listens_on_loopback(server_url):
    assert urlsplit(server_url).hostname == "127.0.0.1"
    assert send_request(server_url) == (HTTPStatus.OK, b"page")


def test_server_refuses_foreign_host_header(server_url):
    status, _ = send_request(server_url, host="elsewhere.example")
    assert status == HTTPStatus.FORBIDDEN


def test_server_stays_within_its_directory(server_url):
    status, _ = send_request(server_url, "/../secret")
    assert status == HTTPStatus.NOT_FOUND


def test_play_serves_page_without_pybullet(run_cli, monkeypatch):
    responses = []
    monkeypatch.setattr(play, "find_spec", lambda _: None)
    monkeypatch.setattr(
        webbrowser, "open", lambda url: responses.append(send_request(url, "/avatar.glb"))
    )
    assert "PyBullet is not installed" in run_cli("play", "--seconds", 0.1)
    _, body = responses[0]
    assert body.startswith(b"glTF")


def test_page_refuses_task(run_cli):
    assert "leave out --task" in run_cli("play", "--web", "--task", "maze", fails=True)


def test_foreign_site_is_not_replaced(run_cli, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert "move it away" in run_cli("export", "--web", "-o", tmp_path, "--overwrite", fails=True)


def test_page_refuses_rig_without_mesh(run_cli, walk_file, tmp_path):
    error = run_cli("export", "--web", "--rig", walk_file, "-o", tmp_path / "page", fails=True)
    assert "no mesh" in error
