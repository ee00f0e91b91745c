import itertools
import json
import random
import signal
import subprocess

from harness import BUILD


def test_a_long_search_says_so_in_a_pipe_and_an_interrupt_takes_its_best(tmp_path):
    """Every pair of nodes has a table of random costs, so the solver never comes near its bound."""
    draw, nodes, choices = random.Random(0), 40, 6
    pairs = list(itertools.combinations(range(nodes), 2))
    problem = {
        "nodes": {"intervals": [[0, 1]] * nodes, "costs": [[0] * choices] * nodes, "usages": [[0] * choices] * nodes},
        "edges": {"nodes": pairs, "costs": [draw.choices(range(100), k=choices**2) for _ in pairs]},
    }
    (tmp_path / "dense.json").write_text(json.dumps({"problem": problem}))
    command = [
        BUILD / "bin/shardwright",
        "solve",
        tmp_path / "dense.json",
        "--seconds",
        "120",
        "--threads",
        "1",
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as search:
        line = search.stderr.readline()
        search.send_signal(signal.SIGINT)
        answer, _ = search.communicate()
    assert line.startswith("searching for ")
    assert len(json.loads(answer)["solution"]) == nodes
