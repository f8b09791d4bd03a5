"""Puts `learner proxy` beside nginx and the LiteLLM proxy, in front of one upstream, and prints Markdown tables."""

import argparse
import asyncio
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import servers
from servers import CHAT, KEY, Server

FOLDER = Path(__file__).resolve().parent
DIRECT, PROXY, NGINX, LITELLM = "Direct", "Proxy", "nginx", "LiteLLM"
CONNECTIONS = 32
OPEN_STREAMS = 2000
OPENING_PATIENCE_S = 20
LONG_PROMPT = ('Explain what this "function" does, and then list three ways to make it faster.\n' * 1300)[:100_000]

# Each round's figures, by what was measured, the case and the server.
Figures = dict[tuple[str, str, str], list[float]]


def body(prompt: str, is_stream: bool) -> bytes:
    request = {"model": "chat", "stream": is_stream, "messages": [{"role": "user", "content": prompt}]}
    return json.dumps(request, separators=(",", ":")).encode()


CASES = {
    f"{size}, {form}": body(prompt, form == "streamed")
    for size, prompt in [("Small", "Say hello."), ("100 KB", LONG_PROMPT)]
    for form in ["whole", "streamed"]
}


def load(server: Server, request: bytes, connections: int, seconds: int) -> dict[str, float]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(request)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"-s{FOLDER / 'post.lua'}"]
        command = ["wrk", *flags, f"http://127.0.0.1:{server.port}{CHAT}", "--", file.name, KEY]
        result: dict[str, float] = json.loads(subprocess.check_output(command).splitlines()[-1])
    if result["errors"] or not result["requests"]:
        raise SystemExit(f"requests failed, or none was answered: {result}")
    return result


def settle(server: Server) -> float:
    """Waits until the server has done what the load left it, and returns its processor time."""
    used = server.cpu_seconds()
    for _ in range(50):
        time.sleep(0.1)
        before, used = used, server.cpu_seconds()
        if used - before < 0.015:
            break
    return used


def measure(contenders: dict[str, Server], rounds: int) -> Figures:
    figures: Figures = defaultdict(list)
    for number in range(rounds):
        for case, request in CASES.items():
            print(f"round {number + 1} of {rounds}: {case}", file=sys.stderr)
            for name, server in contenders.items():
                answer = server.call(CHAT, request)
                assert answer.count("token ") == 16, f"{name} answered {answer}"
                figures["latency", case, name].append(load(server, request, 1, 1)["median_ms"])
                before = server.cpu_seconds()
                # LiteLLM answers so few that those still unanswered at the end would lower its rate.
                connections, seconds = {DIRECT: (CONNECTIONS, 1), LITELLM: (8, 3)}.get(name, (CONNECTIONS, 2))
                busy = load(server, request, connections, seconds)
                figures["rate", case, name].append(busy["requests"] / busy["seconds"])
                figures["cpu", case, name].append((settle(server) - before) / busy["requests"] * 1e6)
    return figures


def check_learning(proxy: Server) -> None:
    """The figures stand only if the learner took a reward for every request."""

    def total(series: str) -> int:
        return int(sum(map(float, re.findall(rf"^gateway_{series}.* (\S+)$", proxy.call("/metrics"), re.MULTILINE))))

    served, deadline = total('proxy_attempts_total.*"served"'), time.monotonic() + 30
    while total("bandit_rewards_waiting") and time.monotonic() < deadline:
        time.sleep(0.1)
    delivered, failed = total("bandit_rewards_delivered"), total('proxy_attempts_total.*"provider"')
    print(
        f"\nThe proxy served {served:,} requests, {failed} attempts failed, and its learner took {delivered:,} rewards."
    )
    assert delivered >= served > 0 == failed


async def hold_streams(server: Server) -> tuple[int, float]:
    """How many streams got their first token in time, and the server's memory while they were all open."""
    request = body("Please hold.", True)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(request)}\r\n\r\n"
    writers, opening = [], asyncio.Semaphore(CONNECTIONS)

    async def open_one() -> None:
        async with opening:
            reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            writers.append(writer)
            writer.write(head.encode() + request)
            await reader.readuntil(b"token ")

    tasks = [asyncio.create_task(open_one()) for _ in range(OPEN_STREAMS)]
    ended, _ = await asyncio.wait(tasks, timeout=OPENING_PATIENCE_S)
    memory_mb = server.memory_mb()
    for task in tasks:
        task.cancel()
    for writer in writers:
        writer.close()
    return sum(task.exception() is None for task in ended), memory_mb


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [heading, ["---"] + ["---:"] * (len(heading) - 1), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)


def print_figures(figures: Figures, proxies: list[str]) -> None:
    value = {key: median(rounds) for key, rounds in figures.items()}
    latency, rate, cpu = [], [], []
    for case in CASES:
        direct = value["latency", case, DIRECT]
        latency.append([case, f"{direct:.3f}", *(f"+{value['latency', case, name] - direct:.3f}" for name in proxies)])
        rates = [f"{value['rate', case, name]:,.0f}" for name in [DIRECT, *proxies]]
        ratios = [f"{value['rate', case, PROXY] / value['rate', case, name]:.2f}" for name in proxies[1:]]
        rate.append([case, *rates, *ratios])
        cpu.append([case, *(f"{value['cpu', case, name]:,.0f}" for name in proxies)])
    print_table(["Median latency, one client (ms)", DIRECT, *proxies], latency)
    ratio_names = [f"{PROXY} ÷ {name}" for name in proxies[1:]]
    print_table(["Requests a second", DIRECT, *proxies, *ratio_names], rate)
    print_table(["Processor time for a request (µs)", *proxies], cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learner", type=Path, help="a release build of the binary")
    parser.add_argument(
        "--litellm",
        default=str(FOLDER.parents[1] / "target/litellm-venv/bin/litellm"),
        help="the litellm command, or `none`; by default the one that .ci/steps/50-litellm installs",
    )
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many (3)")
    options = parser.parse_args()
    for program in [options.learner, *{options.litellm} - {"none"}]:
        if not Path(program).is_file():
            parser.error(f"{program} is missing")
    learner = options.learner.resolve()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    with ExitStack() as stack:
        start = stack.enter_context
        upstream = start(servers.upstream())
        proxies = {PROXY: start(servers.pointsman(learner, upstream)), NGINX: start(servers.nginx(upstream))}
        if options.litellm != "none":
            proxies[LITELLM] = start(servers.litellm(Path(options.litellm).absolute(), upstream))
        for server in proxies.values():
            load(server, CASES["Small, whole"], 4, 3)
            settle(server)
        print_figures(measure({DIRECT: upstream} | proxies, options.rounds), list(proxies))
        check_learning(proxies[PROXY])

        holders = {f"{PROXY}, just started": start(servers.pointsman(learner, upstream))}
        holders |= {f"{name}, after the load": server for name, server in proxies.items()}
        rows = []
        for name, server in holders.items():
            before_mb, (opened, memory_mb) = server.memory_mb(), asyncio.run(hold_streams(server))
            rows.append([name, f"{opened:,}", f"{before_mb:,.0f}", f"{memory_mb:,.0f}"])
        heading = [f"{OPEN_STREAMS:,} open streams", f"Opened in {OPENING_PATIENCE_S} s", "MB before", "MB with them"]
        print_table(heading, rows)


if __name__ == "__main__":
    main()
