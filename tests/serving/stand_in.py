"""A stand-in for `tensorflow_model_server`: its flags and REST protocol, over TensorFlow's C++ runtime.

It loads every numbered folder under the configured base path, and listens on loopback only.
"""

import argparse
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.cpp_runtime import Session, find_library

parser = argparse.ArgumentParser()
for flag in ("port", "rest_api_port", "model_config_file", "enable_batching", "batching_parameters_file"):
    parser.add_argument(f"--{flag}")
parser.add_argument("--file_system_poll_wait_seconds", type=float, default=1)
flags, sessions, states = parser.parse_args(), {}, {}
config = dict(re.findall(r'(\w+): "(.*)"', Path(flags.model_config_file).read_text()))
largest = int(
    re.search(r"max_batch_size \{ value: (\d+)", Path(flags.batching_parameters_file).read_text())[1]
)


def poll():
    while True:
        for folder in Path(config["base_path"]).iterdir():
            if folder.name.isdecimal() and folder.name not in sessions:
                states.setdefault(folder.name, "LOADING")
                try:
                    sessions[folder.name] = Session(find_library(), str(folder))
                except RuntimeError:
                    states[folder.name] = "END"
                else:
                    states[folder.name] = "AVAILABLE"
        time.sleep(flags.file_system_poll_wait_seconds)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def version(self, verb):
        match = re.fullmatch(rf"/v1/models/{config['name']}/versions/(\d+){verb}", self.path)
        return match and match[1]

    def do_GET(self):
        if (version := self.version("")) not in states:
            return self.reply(404, {"error": "Could not find that version of the model"})
        return self.reply(200, {"model_version_status": [{"version": version, "state": states[version]}]})

    def do_POST(self):
        inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
        if (version := self.version(":predict")) not in sessions:
            return self.reply(404, {"error": "Servable not found for request"})
        if len(inputs["item_ids"]) > largest:
            return self.reply(400, {"error": "Task size is larger than maximum input batch size"})
        return self.reply(200, {"outputs": sessions[version].run(inputs)})

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


threading.Thread(target=poll, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", int(flags.rest_api_port)), Handler).serve_forever()
