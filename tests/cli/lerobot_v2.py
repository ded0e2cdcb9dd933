"""Writes LeRobot v2 datasets in the layout of the usual Bridge conversion."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

AXES = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
CHUNK = "chunk-{episode_chunk:03d}"
DATA = f"data/{CHUNK}/episode_{{episode_index:06d}}.parquet"
VIDEO = f"videos/{CHUNK}/{{video_key}}/episode_{{episode_index:06d}}.mp4"


def place(root, pattern, index, info):
    key = next((name for name in info["features"] if "images" in name), None)
    chunk = index // info["chunks_size"]
    path = root / pattern.format(episode_chunk=chunk, episode_index=index, video_key=key)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write(root, episodes, cameras=(), **changes):
    """Each episode has an `instruction`, `states` and `actions`. Returns what info.json holds."""

    def vector(names):
        return {"dtype": "float32", "shape": [len(names)], "names": {"motors": names}}

    features = {"observation.state": vector([*AXES[:6], "pad", "gripper"]), "action": vector(AXES)}
    for name in cameras:
        features[f"observation.images.{name}"] = {"dtype": "video", "shape": [48, 64, 3]}
    info = {"codebase_version": "v2.0", "fps": 5, "chunks_size": 1000, "features": features}
    info |= {"data_path": DATA, "video_path": VIDEO, **changes}
    tasks, entries = {}, []
    for index, episode in enumerate(episodes):
        rows, task = len(episode["states"]), tasks.setdefault(episode["instruction"], len(tasks))
        states = np.insert(np.float32(episode["states"]), 6, 0, axis=1)
        actions = np.float32([*episode["actions"], episode["actions"][-1]])
        columns = {"observation.state": list(states), "action": list(actions)}
        columns |= {"timestamp": np.arange(rows, dtype=np.float32) / 5}
        columns |= {"episode_index": [index] * rows, "task_index": [task] * rows}
        pq.write_table(pa.table(columns), place(root, DATA, index, info))
        entries.append({"episode_index": index, "tasks": [episode["instruction"]], "length": rows})
    listed = [{"task_index": index, "task": task} for task, index in tasks.items()]
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info | {"total_episodes": len(entries)}))
    for name, lines in (("episodes", entries), ("tasks", listed)):
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return info
