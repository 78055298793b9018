#!/usr/bin/env python3
"""A watcher for the wake protocol, on the standard library of Python 3.9 or later."""
import contextlib, email.utils, http.client, json, os, signal, subprocess, sys, time, urllib.parse

HUB, SUB, COMMAND = os.environ["HUB_URL"].rstrip("/"), os.environ["SUB_ID"], os.environ["WAKE_CMD"]
TOKEN, TIMEOUT = os.environ.get("WAKE_TOKEN"), float(os.environ.get("WAIT_TIMEOUT_S", 55))
RUN_LIMIT_S = 30 * 60
TROUBLE = (OSError, ValueError, http.client.HTTPException)
not_before = 0  # a Retry-After holds back every request


class HubError(OSError):
    def __init__(self, status):
        super().__init__(f"the hub answered {status}")
        self.status = status


def seconds_asked(retry_after):
    with contextlib.suppress(TypeError, ValueError):
        if str(retry_after).isdigit():
            return int(retry_after)
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def call(method, path, body=None, deadline=10):
    """Returns the answer's JSON object, or None for a 204. http.client follows no redirect."""
    global not_before
    time.sleep(max(0, not_before - time.monotonic()))
    url = urllib.parse.urlsplit(f"{HUB}/subscriptions/{urllib.parse.quote(SUB, safe='')}")
    connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {TOKEN}"} if TOKEN else {})}
    with contextlib.closing(connect(url.netloc, timeout=deadline)) as connection:
        connection.request(method, url.path + path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        if answer.status == 204:
            return None
        if answer.status != 200:
            not_before = time.monotonic() + seconds_asked(answer.getheader("Retry-After"))
            raise HubError(answer.status)
        value = json.loads(answer.read(1 << 20))
    if not isinstance(value, dict):
        raise ValueError("the answer is no JSON object")
    return value


def lease(verb, ping):
    if "wake" in ping:
        with contextlib.suppress(*TROUBLE):  # lease_lost is normal after the agent's final ack
            call("POST", f"/{verb}", {"wake": ping["wake"]})


def run(ping):
    """Runs the agent, and reports whether it moved the cursor."""
    before = call("GET", "")
    text = json.dumps({**ping, "hub": HUB, "subscription": SUB})
    agent = subprocess.Popen(COMMAND, shell=True, stdin=subprocess.PIPE, start_new_session=True,
                             env={**os.environ, "WAKE_PING": text})
    try:
        with contextlib.suppress(BrokenPipeError), agent.stdin:
            agent.stdin.write(text.encode())
        end = time.monotonic() + RUN_LIMIT_S
        while agent.poll() is None and time.monotonic() < end:
            try:
                agent.wait((before.get("lease_s") or 180) / 3)
            except subprocess.TimeoutExpired:
                lease("renew", ping)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(agent.pid, signal.SIGKILL)
        agent.wait()
        lease("release", ping)
    return call("GET", "")["cursor"] != before["cursor"]


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
pause = 0.5
while True:
    began = time.monotonic()
    try:
        ping = call("GET", f"/wait?timeout={TIMEOUT:g}", deadline=TIMEOUT + 5)
        if ping is None:
            time.sleep(max(0, began + 1 - time.monotonic()))
        if ping is None or run(ping):
            pause = 0.5
            continue
    except TROUBLE as error:
        if getattr(error, "status", 0) in (401, 403, 404):
            sys.exit(f"stopping: {error}")
        print(error, file=sys.stderr)
    time.sleep(pause)
    pause = min(2 * pause, 300)
