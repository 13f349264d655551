"""The recipes of docs/deploy.md, run by the real clients and compared with our own answers.

python -m venv OLD && OLD/bin/pip install 'optimum-onnx[onnxruntime]' 'transformers==4.57.*'
npm install --prefix FOLDER --ignore-scripts @huggingface/transformers playwright-core
pip install fastapi uvicorn httpx      # and have `node` and `chromium` on the PATH
python -m benchmarks.deploy.clients FOLDER OLD/bin/python
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
import httpx
import numpy as np
from scipy.special import softmax

import tacl_peft
from benchmarks.common import cells
from tacl_peft.config.published import E5, MINILM, NLI

RUNS = {
    "prompt": ("trec", E5),
    "pairs": ("rte", NLI),
    "pairs with segments": ("mrpc", MINILM),
    "several labels": ("go_emotions", MINILM),
}
ROWS, THREADS = 32, 8
UNCLEAN = "  Why's the CAFE\N{COMBINING ACUTE ACCENT}\r\nclosed? 🙂 "
PIPELINE, OPTIMUM, JS_PIPELINE, JS_PAIRS, SERVER = re.findall(
    r"```(?:python|js)\n(.*?)```", (cells.ROOT / "docs/deploy.md").read_text(), re.DOTALL
)


@dataclass
class Case:
    """A folder that holds an export as `model`, and the texts to ask it about."""

    folder: Path
    texts: list

    @classmethod
    def of(cls, root, name, layout):
        (task, base), run = RUNS[name], root / RUNS[name][0] / "run"
        if not (model := run.parent / layout / "model").exists():
            settings = {"final.passes": 1, "test_rows": ROWS, "folds": 1}
            tacl_peft.train(target=f"{task}@128", model=base, output=run, settings=settings)
            tacl_peft.export(run, model, format=layout)
        rows = json.loads((run / "predictions.json").read_text())["texts"]
        rows = [[UNCLEAN] * len(rows[0]), *rows[: ROWS - 1]]
        return cls(model.parent, [row if row[1:] else row[0] for row in rows])

    @property
    def is_pair(self):
        return isinstance(self.texts[0], list)

    def with_texts(self, recipe):
        rows = [{"text": a, "text_pair": b} for a, b in self.texts] if self.is_pair else self.texts
        line = f"texts = {json.dumps(rows, ensure_ascii=False)}"
        return re.sub(r"texts = .*", lambda _: line, recipe, count=1)

    def output_of(self, *command):
        printed = subprocess.check_output(command, cwd=self.folder, text=True, timeout=600)
        return json.loads(printed.splitlines()[-1])


def in_python(python, recipe):
    ending = "import json; print(json.dumps(answers))"
    return lambda case: case.output_of(python, "-c", case.with_texts(recipe) + ending)


def js_recipe(case):
    return case.with_texts(JS_PAIRS if case.is_pair else JS_PIPELINE)


def in_node(case):
    code = js_recipe(case) + "console.log(JSON.stringify(answers));"
    return case.output_of("node", "--input-type=module", "-e", code)


def in_chromium(case):
    """The page takes the library and its WebAssembly from the local server, and not a CDN."""
    imports = {
        "@huggingface/transformers": "/node_modules/@huggingface/transformers/dist/transformers.js"
    }
    (case.folder / "index.html").write_text(f"""<meta charset="utf-8">
<script type="importmap">{json.dumps({"imports": imports})}</script>
<script type="module">
import {{ env }} from "@huggingface/transformers";
env.allowLocalModels = true;
env.allowRemoteModels = false;
env.backends.onnx.wasm.wasmPaths = "/node_modules/onnxruntime-web/dist/";
{js_recipe(case)}
window.answers = answers;
</script>""")
    root = case.folder.parents[1]
    with serving(root, "http.server", "--bind", "127.0.0.1") as address:
        code = f"""import {{ chromium }} from "playwright-core";
const browser = await chromium.launch({{ executablePath: {json.dumps(shutil.which("chromium"))} }});
const page = await browser.newPage();
page.on("pageerror", (error) => {{ throw error; }});
await page.goto("{address}/{case.folder.relative_to(root).as_posix()}/");
const answers = await page.waitForFunction("window.answers", null, {{ timeout: 300_000 }});
console.log(JSON.stringify(await answers.jsonValue()));
await browser.close();"""
        return case.output_of("node", "--input-type=module", "-e", code)


@contextmanager
def serving(folder, *module):
    """Run a Python module on a free local port, which is its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = sys.executable, "-m", *module, str(port)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def over_http(case):
    (case.folder / "server.py").write_text(SERVER)
    with (
        serving(case.folder, "uvicorn", "server:app", "--port") as address,
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        replies = pool.map(lambda text: client.post("/predict", json=[text]), case.texts)
        return [reply.raise_for_status().json()[0] for reply in replies]


def compared(case, client):
    """Count the rows that get another answer, and give the largest difference in a probability."""
    model, answers = tacl_peft.load(case.folder / "model"), client(case)
    if client is over_http:
        ours = json.loads(json.dumps(model.predict(case.texts)))
        return sum(a != b for a, b in zip(answers, ours, strict=True)), None
    if isinstance(answers[0][0], dict):
        by_label = [{each["label"]: each["score"] for each in row} for row in answers]
        theirs = np.array([[row[name] for name in model.classes] for row in by_label])
    else:
        theirs = softmax(answers, axis=1)
    ours = model.predict_proba(case.texts)
    differs = theirs.argmax(1) != ours.argmax(1)
    if isinstance(model.predict(case.texts[:1])[0], tuple):
        differs = ((theirs > 0.5) != (ours > 0.5)).any(1)
    return int(differs.sum()), float(np.abs(theirs - ours).max())


def version(python, package):
    code = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.check_output([python, "-c", code], text=True).strip()


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("old_python")
def main(folder, old_python):
    js = json.loads((folder / "node_modules/@huggingface/transformers/package.json").read_text())
    graphs = "onnx", "onnx-int8"
    clients = {
        f"transformers {version(python, 'transformers')}": (in_python(python, PIPELINE), ["merged"])
        for python in (old_python, sys.executable)
    } | {
        f"optimum-onnx {version(old_python, 'optimum-onnx')}": (
            in_python(old_python, OPTIMUM),
            graphs,
        ),
        f"transformers.js {js['version']}, Node": (in_node, graphs),
        f"transformers.js {js['version']}, Chromium": (in_chromium, ["onnx-int8"]),
        f"FastAPI, {THREADS} requests at once": (over_http, ["merged", "onnx-int8"]),
    }
    checks = []
    for name in RUNS:
        for label, (client, layouts) in clients.items():
            for layout in layouts:
                other, difference = compared(Case.of(folder.resolve(), name, layout), client)
                checks.append({"client": label, "format": layout, "model": name, "rows": ROWS})
                checks[-1] |= {"other answers": other, "difference": difference}
                click.echo(checks[-1])
    cells.save(cells.RESULTS / "deploy/clients.json", {"checks": checks})


if __name__ == "__main__":
    main()
