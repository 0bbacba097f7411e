"""Installs the third-party programs under .cache/e2e, once. Needs micromamba and npm's and pip's registries."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / ".cache" / "e2e"
CONDA = CACHE / "conda"
NPM = CACHE / "npm"
VENV = CACHE / "venv"
MODEL = CACHE / "model.gguf"
LLAMA_SERVER = CONDA / "bin" / "llama-server"
PATH = os.pathsep.join([str(NPM / "node_modules" / ".bin"), str(CONDA / "bin"), str(VENV / "bin"), os.defpath])

CONDA_PACKAGES = ["nodejs>=22.19", "ripgrep", "llama.cpp=*=cpu*"]
NPM_PACKAGES = ["@earendil-works/pi-coding-agent@1.11.0", "@openai/codex@0.177.4", "opencode-ai@1.19.5"]
PIP_PACKAGES = ["mini-swe-agent==2.4.6", "huggingface_hub", "gguf", "numpy"]
MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ["config.json", "tokenizer.json", "model.safetensors"]

STEPS = {
    "conda": [["micromamba", "create", "-y", "-q", "-p", CONDA, "-c", "conda-forge", *CONDA_PACKAGES]],
    "npm": [[CONDA / "bin" / "npm", "install", "--prefix", NPM, "--no-audit", "--no-fund", *NPM_PACKAGES]],
    "pip": [[sys.executable, "-m", "venv", VENV], [VENV / "bin" / "pip", "install", "-q", *PIP_PACKAGES]],
    "model": [
        [VENV / "bin" / "hf", "download", MODEL_NAME, *MODEL_FILES, "--local-dir", CACHE / "weights"],
        [VENV / "bin" / "python", HERE / "convert_model.py", CACHE / "weights", MODEL],
    ],
}


def install():
    """Run each step that has not yet succeeded in its present form."""
    if not shutil.which("micromamba"):
        sys.exit("The end-to-end tests install llama.cpp and Node.js with micromamba, which is not on PATH.")
    CACHE.mkdir(parents=True, exist_ok=True)
    env = os.environ | {"PATH": f"{CONDA / 'bin'}{os.pathsep}{os.environ['PATH']}", "HF_HUB_DISABLE_TELEMETRY": "1"}
    for name, commands in STEPS.items():
        stamp = CACHE / f"{name}.done"
        if stamp.exists() and stamp.read_text() == repr(commands):
            continue
        print(f"Installing: {name}", flush=True)
        for command in commands:
            subprocess.run(command, check=True, env=env, stdin=subprocess.DEVNULL)
        stamp.write_text(repr(commands))
