"""`huggingface_hub` against a stand-in for the Hub on loopback."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from helpers import BRIEF, FIXTURES, mirror_task, random_model
from huggingface_hub import ModelCard, constants

import rulevec
from rulevec import RulevecError, load_model, save_model
from rulevec.tasks.exposure import Exposure
from rulevec.ttt.settings import resolve

VARC = FIXTURES / "parity/tiny-varc.pt"


def digest(*parts):
    return hashlib.sha1(b"".join(parts)).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`files(repository, revision)` is the folder that it serves; `requests` holds the methods."""

    def files(repository, revision="main"):
        folder = tmp_path / "served" / repository / revision.replace("/", "+")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(self.command)
            owner, name, _, revision, file = map(unquote, self.path[1:].split("/", 4))
            if owner == "private" and self.headers.get("Authorization") != "Bearer hf_secret":
                return self.reply(401, {"X-Error-Code": "RepoNotFound"})
            if file in hub.failing:
                return self.reply(hub.failing[file], {})
            folder = commits.get(revision) or files(f"{owner}/{name}", revision)
            commit = digest(*(p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()))
            commits[commit] = folder
            if not (folder / file).is_file():
                return self.reply(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
            data = (folder / file).read_bytes()
            return self.reply(200, {"X-Repo-Commit": commit, "ETag": f'"{digest(data)}"'}, data)

        do_HEAD = do_GET

        def reply(self, status, headers, data=b""):
            self.send_response(status)
            for header in (headers | {"Content-Length": len(data)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    hub, commits = SimpleNamespace(files=files, requests=[], failing={}), {}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        server.shutdown()


def backbone(source):
    return load_model(source, device="cpu").embeddings.backbone


def test_a_checkpoint_is_downloaded_once_and_main_is_followed(hub):
    shutil.copy(VARC, hub.files("owner/repo") / "best.pt")
    assert backbone("hf:owner/repo/best.pt") == backbone("hf:owner/repo/best.pt") == backbone(VARC)
    assert hub.requests.count("GET") == 1
    (hub.files("owner/repo") / "best.pt").write_bytes(b"replaced")
    with pytest.raises(RulevecError, match="not a checkpoint"):
        backbone("hf:owner/repo/best.pt")


@pytest.mark.parametrize(
    ("revision", "inner", "name"),
    [("main", "", ""), ("v1", "", "@v1"), ("refs/pr/1", "models/a", "@refs%2Fpr%2F1/models/a")],
)
def test_a_model_folder_comes_whole_at_any_revision(hub, revision, inner, name):
    fixture = FIXTURES / "formats/model-2"
    shutil.copytree(fixture, hub.files("owner/repo", revision) / inner, dirs_exist_ok=True)
    ours, theirs = load_model(f"hf:owner/repo{name}"), load_model(fixture)
    assert ours.embeddings.backbone == theirs.embeddings.backbone
    assert (ours.defaults, ours.exposure) == (theirs.defaults, theirs.exposure)


def test_offline_the_cache_answers(hub, tiny):
    save_model(tiny, hub.files("owner/repo"))
    backbone("hf:owner/repo")
    hub.requests.clear()
    code = "from rulevec import load_model as f; print(f('hf:owner/repo').name); f('hf:a/b')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    done = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert (done.stdout, hub.requests) == ("random\n", [])
    assert "RulevecError: cannot download hf:a/b" in done.stderr


def test_a_private_repository_needs_the_token(hub, tiny, monkeypatch):
    save_model(tiny, hub.files("private/repo"))
    with pytest.raises(RulevecError, match=r"HTTP 401.*HF_TOKEN"):
        backbone("hf:private/repo")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    assert backbone("hf:private/repo") == tiny.embeddings.backbone


@pytest.mark.parametrize("status", [403, 500])
def test_a_record_that_the_hub_withholds_is_an_error_and_no_empty_record(
    hub, tiny, status, monkeypatch
):
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the library's retries
    save_model(replace(tiny, exposure=Exposure.of([mirror_task()])), hub.files("owner/repo"))
    hub.failing["exposure.json"] = status
    with pytest.raises(RulevecError, match=f"HTTP {status}"):
        load_model("hf:owner/repo")
    hub.failing.clear()
    assert mirror_task("renamed") in load_model("hf:owner/repo").exposure


@pytest.mark.parametrize("name", ["", "/best.pt"])
def test_a_corrupt_download_is_fetched_again(hub, tmp_path, name):
    save_model(load_model(VARC), hub.files("owner/repo"))
    shutil.copy(VARC, hub.files("owner/repo") / "best.pt")
    backbone(f"hf:owner/repo{name}")
    for blob in (tmp_path / "hub-cache").glob("*/blobs/*"):
        blob.write_bytes(bytes(blob.stat().st_size))
    assert backbone(f"hf:owner/repo{name}") == backbone(VARC)


def test_varc_is_the_official_file_with_its_own_recipe_where_the_device_suits_that(hub):
    shutil.copy(VARC, hub.files("VisionARC/offline_train_ViT") / "checkpoint_best.pt")
    model = load_model("varc", device="cpu")
    for on_cuda, preset in ((False, "quick"), (True, "paper")):
        assert resolve(None, model.defaults, on_cuda) == resolve(preset, {}, on_cuda)
    assert rulevec.solve(model, mirror_task(), **BRIEF).settings["dropout"] == 0
    assert rulevec.solve(model, mirror_task(), preset="paper", **BRIEF).settings["dropout"] == 0.1


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/repo/absent.pt", "HTTP 404"),
        ("owner/repo", "HTTP 404"),
        ("owner", "form"),
        ("owner/../../x.pt", "form"),
        ("own er/repo", "form"),
    ],
)
def test_a_wrong_name_is_refused(name, message):
    with pytest.raises(RulevecError, match=message):
        load_model(f"hf:{name}")


def test_a_saved_folder_has_a_card_that_the_hub_reads_and_its_owner_keeps(tmp_path):
    save_model(replace(random_model(), name="<b>mine</b>\n---"), tmp_path / "a")
    card = ModelCard.load(tmp_path / "a/README.md")
    assert card.data.library_name == "rulevec"
    assert "<b>" not in card.text
    (tmp_path / "b").mkdir()
    (tmp_path / "b/README.md").write_text("mine")
    save_model(random_model(), tmp_path / "b")
    assert (tmp_path / "b/README.md").read_text() == "mine"
