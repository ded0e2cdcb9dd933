"""Builds ggml's CUDA backend, makes a 7B model with random weights, and checks and times it.

It needs nvcc, CMake and 25 GB of disk, and only Python's own library. Results go to results/.
"""

import argparse
import ctypes
import functools
import json
import math
import multiprocessing
import os
import random
import socket
import struct
import subprocess
import time
from pathlib import Path

KIT = Path(__file__).resolve().parent
BUILD, RESULTS = KIT / "build", KIT / "results"
STAGES = ["backend", "model", "self-check", "benchmark"]
# A prime, so that no two rows repeat.
POOL_VALUES = 500_009
# ggml cannot be a project of its own without files that its crate leaves out.
PROJECT = "cmake_minimum_required(VERSION 3.18)\nproject(kit C CXX)\nadd_subdirectory(ggml)\n"


def call(*words: object) -> None:
    subprocess.run(list(map(str, words)), cwd=KIT, check=True)


def build_backend(rehearse: bool) -> None:
    (KIT / "CMakeLists.txt").write_text(PROJECT)
    options = ["BUILD_SHARED_LIBS=ON", "GGML_BACKEND_DL=ON", "GGML_NATIVE=OFF"]
    options += ["CMAKE_BUILD_TYPE=Release", f"CMAKE_LIBRARY_OUTPUT_DIRECTORY={BUILD / 'bin'}"]
    options += [f"CMAKE_RUNTIME_OUTPUT_DIRECTORY={BUILD / 'bin'}"]
    if rehearse:
        options += [
            "GGML_RPC=ON",
            "GGML_RPC_RDMA=OFF",
            "GGML_AVX2=ON",
            "GGML_FMA=ON",
            "GGML_F16C=ON",
        ]
    else:
        options += ["GGML_CUDA=ON", "GGML_CUDA_NO_VMM=ON", "GGML_CUDA_GRAPHS=ON", "GGML_CPU=OFF"]
        options += ["CMAKE_CUDA_ARCHITECTURES=native"]
    call("cmake", "-B", BUILD, *(f"-D{option}" for option in options))
    call("cmake", "--build", BUILD, "--parallel", len(os.sched_getaffinity(0)))


@functools.cache
def pool(mean: float, deviation: float) -> bytes:
    draw = random.Random(0).gauss
    return b"".join(struct.pack("<f", draw(mean, deviation))[2:] for _ in range(POOL_VALUES))


def make_model(size: str) -> None:
    """The same scales as `tests/reference/random_checkpoint.py`."""
    shapes = json.loads((KIT / size / "shapes.json").read_text())
    for shard, tensors in shapes.items():
        header, end = {}, 0
        for name, shape in tensors.items():
            start, end = end, end + 2 * math.prod(shape)
            header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with (KIT / size / shard).open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for name, shape in tensors.items():
                if name.endswith(("embed_tokens.weight", "pos_embed", "_token")):
                    values = pool(0, 0.5)
                elif len(shape) > 1:
                    values = pool(0, math.prod(shape[1:]) ** -0.5)
                else:
                    values = pool(0 if name.endswith("bias") else 1, 0.1)
                turn = 2 * random.Random(name).randrange(POOL_VALUES)
                values, length = values[turn:] + values[:turn], 2 * math.prod(shape)
                for done in range(0, length, len(values)):
                    file.write(values[: length - done])
    options = ["--prompt-format=emma-x", "--unnorm-key=bridge_orig", "--quant=Q4_K_M"]
    call("./tendon", "model", "convert", size, "--out", f"{size}.gguf", *options)
    for shard in shapes:
        (KIT / size / shard).unlink()


def serve_stand_in(address: str) -> None:
    ggml, rpc = (ctypes.CDLL(str(BUILD / f"bin/lib{name}.so")) for name in ("ggml", "ggml-rpc"))
    ggml.ggml_backend_load(bytes(BUILD / "bin/libggml-cpu.so"))
    ggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    cpu, one = ctypes.c_void_p(ggml.ggml_backend_dev_get(ctypes.c_size_t(0))), ctypes.c_size_t(1)
    rpc.ggml_backend_rpc_start_server(address.encode(), None, one, one, ctypes.byref(cpu))


def main(stages: list[str], rehearse: bool, small: bool) -> None:
    size = "small" if small else "full"
    RESULTS.mkdir(exist_ok=True)
    for stage in stages or STAGES:
        began = time.monotonic()
        if stage == "backend":
            build_backend(rehearse)
        elif stage == "model":
            make_model(size)
        else:
            measure(stage, f"{size}.gguf", rehearse)
        print(f"{stage} took {time.monotonic() - began:.0f} s", flush=True)


def measure(stage: str, model: str, rehearse: bool) -> None:
    device, backend = "gpu", BUILD / f"bin/libggml-{'rpc' if rehearse else 'cuda'}.so"
    if rehearse:
        with socket.create_server(("127.0.0.1", 0)) as free:
            device = f"127.0.0.1:{free.getsockname()[1]}"
        multiprocessing.Process(target=serve_stand_in, args=[device], daemon=True).start()
        time.sleep(1)
    tendon = ["env", f"TENDON_DEVICE={device}", f"TENDON_BACKEND={backend}", "./tendon"]
    if stage == "self-check":
        call(*tendon, "model", "self-check", "--model", model, "--out", RESULTS / "self-check.json")
    else:
        call(*tendon, "bench", "policy", "--model", model, "--out", RESULTS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stage", dest="stages", action="append", choices=STAGES, help="only this")
    parser.add_argument("--rehearse", action="store_true", help="use a stand-in for the GPU")
    parser.add_argument("--small", action="store_true", help="use a small model")
    main(**vars(parser.parse_args()))
