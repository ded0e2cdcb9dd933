"""`tendon ask`, and the two kinds of model behind it. The first test downloads SmolVLM-256M."""

import functools
import http.server
import json
import re
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
import recordings
from chat_server import chat_server, completion
from PIL import Image
from recordings import HOSTILE, HOSTILE_SHOWN

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TABLETOP = Path(__file__).parents[1] / "data/tabletop.jpg"
KEY = "sk-test/0123456789"


def cached_conversion(tendon):
    """The folder of Tendon's own conversion, so that it is made once."""
    folder = Path.home() / ".cache/tendon/checkpoints" / SMOLVLM.replace("/", "--")
    if not any(folder.glob("*.gguf")):
        tendon("ask", "Hello", "--sim", "--planner", SMOLVLM, "--max-tokens", 1)
    return folder


@pytest.fixture(autouse=True)
def usual_cache(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


def test_converted_smolvlm_says_what_transformers_says(tendon, tmp_path):
    import torch
    from huggingface_hub import snapshot_download
    from transformers import AutoModelForImageTextToText, AutoProcessor

    folder = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    picture = tmp_path / "square.png"
    Image.open(TABLETOP).resize((512, 512)).save(picture)
    model = tmp_path / "smol.gguf"
    files = tendon("model", "convert-planner", folder, "--out", model, "--quant", "F32")
    assert files["mmproj"] == str(tmp_path / "mmproj-smol.gguf")
    question = "Describe the 5 objects on the table."
    ours = tendon("ask", question, "--image", picture, "--planner", model, "--max-tokens", 24)

    processor = AutoProcessor.from_pretrained(SMOLVLM)
    content = [{"type": "image"}, {"type": "text", "text": question}]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    untiled = {"do_image_splitting": False, "size": {"longest_edge": 512}}
    inputs = processor(text=prompt, images=[Image.open(picture)], return_tensors="pt", **untiled)
    reference = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    end = processor.tokenizer.eos_token_id
    tokens = reference.generate(**inputs, max_new_tokens=24, do_sample=False, eos_token_id=end)
    answer = tokens[0, inputs["input_ids"].shape[1] :]
    assert len(answer) >= 12
    assert ours["answer"] == processor.decode(answer, skip_special_tokens=True).strip()


def test_a_hub_name_is_converted_once_and_sees_the_picture(tendon, tmp_path, monkeypatch):
    for colour in ("red", "blue"):
        Image.new("RGB", (1280, 720), colour).save(picture := tmp_path / "plain.png")
        ask = ["ask", "What colour is this picture?", "--image", picture, "--max-tokens", 20]
        result = tendon(*ask, "--planner", SMOLVLM)
        assert colour in result["answer"].lower()
        assert result["planner"] == "SmolVLM-256M-Instruct-Q8_0"
        # From now on the hub is a server that knows no model.
        with chat_server(None) as hub:
            monkeypatch.setenv("HF_ENDPOINT", hub.url)
    refused = tendon(*ask[:4], "--planner", SMOLVLM, "--max-tokens", 9000, status=1)
    assert "the model takes 8192" in refused["error"]


def test_a_local_model_s_plan_is_held_to_the_grammar(tendon, tmp_path):
    flags = ["--planner", SMOLVLM, "--planner-tokens", 32, "--replans", 0, "--dry-run"]
    record = tmp_path / "run.mcap"
    tendon.start("run", "Write a poem.", "--sim", *flags, "--record", record).communicate()
    notes = recordings.read(record)["/log"]
    (exchange,) = (note["message"] for note in notes if note["name"] == "planner")
    assert re.match(r"(Task:.*\n)?(Actions?:\n)?1\. [A-Za-z ]+\(", exchange.partition("Q8_0: ")[2])


def test_a_repository_of_ggufs_is_fetched_as_it_is(tendon, tmp_path, monkeypatch):
    folder, served = cached_conversion(tendon), tmp_path / "hub"
    names = [f"{prefix}SmolVLM-256M-Instruct-Q8_0.gguf" for prefix in ("", "mmproj-")]
    (served / "api/models/lab/smol-GGUF/revision").mkdir(parents=True)
    listing = {"sha": "c0ffee", "siblings": [{"rfilename": name} for name in ["README.md", *names]]}
    (served / "api/models/lab/smol-GGUF/revision/main").write_text(json.dumps(listing))
    (served / "lab/smol-GGUF/resolve").mkdir(parents=True)
    (served / "lab/smol-GGUF/resolve/c0ffee").symlink_to(folder)

    class Tagged(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("ETag", Path(self.path).name)
            super().end_headers()

    files = functools.partial(Tagged, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        ask = ["ask", "What is this?", "--sim", "--max-tokens", 2, "--planner"]
        assert "NAME:LEVEL" in tendon(*ask, "lab/smol-GGUF:Q4_0", status=1)["error"]
        result = tendon(*ask, "lab/smol-GGUF:q8_0")
        own = tendon(*ask, "lab/smol-GGUF:q8_0", "--planner-mmproj", "absent.gguf", status=1)
        hub.shutdown()
    assert result["answer"] and result["cut_off"]
    assert "absent.gguf" in own["error"]


def test_wrong_files_are_named(tendon, tmp_path):
    def error(*planner):
        return tendon("ask", "What is this?", "--sim", *planner, status=1)["error"]

    model = cached_conversion(tendon) / "SmolVLM-256M-Instruct-Q8_0.gguf"
    mmproj = model.with_name(f"mmproj-{model.name}")
    with model.open("rb") as whole:
        (cut := tmp_path / "cut.gguf").write_bytes(whole.read(5_000_000))
    assert "name a model with --planner" in error()
    assert "there is no file" in error("--planner", "models/missing.gguf")
    assert "--planner-mmproj" in error("--planner", cut)
    assert "fetch it again" in error("--planner", cut, "--planner-mmproj", mmproj)
    assert "this model's mmproj" in error("--planner", model, "--planner-mmproj", model)
    assert "it is an image encoder" in error("--planner", mmproj, "--planner-mmproj", mmproj)
    assert "for a server" in error("--planner", model, "--planner-model", "another")
    assert "leave out" in error("--planner", "http://127.0.0.1:1", "--planner-mmproj", mmproj)
    assert "goes with --model" in error("--planner", tendon.demo_model, "--planner-mmproj", mmproj)


def test_a_server_gets_the_picture_the_question_and_the_key(tendon, server, tmp_path, monkeypatch):
    monkeypatch.setenv("TENDON_PLANNER_KEY", KEY + "\n")
    Image.new("RGB", (1920, 1080)).save(large := tmp_path / "large.png")
    sources = {
        (640, 360): ["--image", large],
        Image.open(TABLETOP).size: ["--camera", server().camera],
    }
    with chat_server(lambda _: " Three blocks. ") as chat:
        for size, source in sources.items():
            result = tendon("ask", "What is there?", *source, "--planner", chat.url)
            assert (result["answer"], result["planner"]) == ("Three blocks.", "mock")
            question = chat.questions[-1]
            assert (question.path, question.text) == ("/v1/chat/completions", "What is there?")
            assert [picture.size for picture in question.pictures] == [size]
            assert question.headers["Authorization"] == f"Bearer {KEY}"
            assert (question.body["model"], question.body["temperature"]) == ("mock", 0)


def test_a_server_s_words_stay_text(tendon):
    with chat_server(lambda _: HOSTILE) as chat:
        command = [tendon.binary, "ask", "Hello", "--sim", "--planner", chat.url]
        assert subprocess.check_output(command, text=True) == HOSTILE_SHOWN + "\n"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, json.dumps({"error": f"bad key {KEY}"}).replace("/", "\\/")), "check the key"),
        ((500, f"<html>{KEY}" + "x" * 9999), "500"),
        ((307, ""), "307"),
        ((200, "not JSON"), "ends in /v1"),
        ((200, '{"choices": []}'), "holds no answer"),
        (completion("a" * 2_000_000), "over 1 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_reply_is_explained_without_the_key(tendon, monkeypatch, reply, message):
    monkeypatch.setenv("LAB_KEY", KEY)
    with chat_server(lambda _: reply) as chat:
        planner = ["--planner", chat.url, "--planner-key-env", "LAB_KEY"]
        result = tendon("ask", "Hello", "--sim", *planner, status=1)
    assert message in result["error"] and len(result["error"]) < 600
    assert "0123456789" not in str(result)


def test_a_silent_server_is_given_up_and_several_models_need_a_name(tendon):
    silence = threading.Event()
    with chat_server(lambda _: silence.wait() and "late", models=["a", "b"]) as chat:
        ask = ["ask", "Hello", "--sim", "--planner", chat.url, "--planner-timeout", 1]
        assert "--planner-model; it lists 2: a, b" in tendon(*ask, status=1)["error"]
        assert "no answer in 1 s" in tendon(*ask, "--planner-model", "b", status=1)["error"]
        ask[4] = chat.url.replace("//", "//user:secret@")
        refused = tendon(*ask, status=1)
        silence.set()
    assert "no password" in refused["error"] and "secret" not in str(refused)


def test_tls_checks_the_certificate(tendon, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
    make += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with chat_server(lambda _: "Hello", tls=tls) as chat:
        ask = ["ask", "Hello", "--sim", "--planner", chat.url]
        assert "certificate" in tendon(*ask, status=1)["error"]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert tendon(*ask)["answer"] == "Hello"
