"""Runs a chain, a cycle or a fan-out of 100 on LangGraph with its SQLite store, and prints what each run cost."""

import json
import operator
import os
import sqlite3
import sys
import time
from typing import Annotated, TypedDict

os.environ["LANGSMITH_TRACING"] = "false"

from langgraph.checkpoint.sqlite import SqliteSaver  # noqa: E402
from langgraph.graph import END, START, StateGraph  # noqa: E402

SIZE = 100


class State(TypedDict):
    n: Annotated[int, operator.add]


def add_one(_):
    return {"n": 1}


def build(shape):
    graph, names = StateGraph(State), [f"n{number}" for number in range(1 if shape == "cycle" else SIZE)]
    for name in names:
        graph.add_node(name, add_one)
    if shape == "cycle":
        graph.add_edge(START, "n0").add_conditional_edges("n0", lambda state: "n0" if state["n"] < SIZE else END)
    elif shape == "chain":
        for edge in zip([START, *names], [*names, END], strict=True):
            graph.add_edge(*edge)
    else:
        for name in names:
            graph.add_edge(START, name).add_edge(name, END)
    return graph.compile(SqliteSaver(sqlite3.connect(f"{shape}.db", check_same_thread=False)))


graph = build(sys.argv[1])
for run in range(11):
    before = time.process_time()
    state = graph.invoke({"n": 0}, {"configurable": {"thread_id": str(run)}, "recursion_limit": 2 * SIZE})
    print(json.dumps({"cpu": time.process_time() - before, "done": state["n"]}))
