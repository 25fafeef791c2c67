"""Runs a SavedModel through TensorFlow's C API, as TF Serving does. Imports only the standard library.

As a script, it reads JSON (library, folder, item_ids) on standard input, and prints the outputs.
"""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

TF_STRING, STRING_BYTES = 7, 24
NUMBERS = {1: ctypes.c_float, 3: ctypes.c_int32}


def find_library():
    """The path of the installed TensorFlow's C++ runtime: `.so.2` on Linux, `.2.dylib` on a Mac."""
    return str(min(Path(find_spec("tensorflow").origin).parent.glob("libtensorflow_cc.*")))


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("free", c_void_p))


def fields(message, wanted):
    """The values of one length-delimited field of a protocol buffer."""
    at = 0

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            byte, at = message[at], at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    while at < len(message):
        (number, kind), size = divmod(varint(), 8), varint()
        if kind == 2:
            at += size
            if number == wanted:
                yield message[at - size : at]


def mapping(message, wanted):
    return {next(fields(entry, 1)).decode(): next(fields(entry, 2)) for entry in fields(message, wanted)}


class Session:
    def __init__(self, library, folder):
        self.runtime = ctypes.CDLL(library)
        self.graph, described, tags = self.call("TF_NewGraph"), Buffer(), (c_char_p * 1)(b"serve")
        options = self.call("TF_NewSessionOptions")
        self.session = self.checked(
            "TF_LoadSessionFromSavedModel",
            options,
            None,
            folder.encode(),
            tags,
            1,
            self.graph,
            byref(described),
        )
        signature = mapping(ctypes.string_at(described.data, described.length), 5)["serving_default"]
        self.inputs, self.outputs = (
            {name: self.port(next(fields(tensor, 1))) for name, tensor in mapping(signature, side).items()}
            for side in (1, 2)
        )

    def call(self, name, *arguments, returns=c_void_p):
        result = ctypes.CFUNCTYPE(returns)((name, self.runtime))(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def checked(self, name, *arguments):
        status = self.call("TF_NewStatus")
        result = self.call(name, *arguments, status)
        if self.call("TF_GetCode", status, returns=c_int):
            raise RuntimeError(self.call("TF_Message", status, returns=c_char_p).decode())
        return result

    def port(self, name):
        operation, index = name.split(b":")
        return Port(self.call("TF_GraphOperationByName", self.graph, operation), int(index))

    def run(self, inputs):
        """Nested lists by output name, from a matrix of strings under the one input's name."""
        [(name, rows)] = inputs.items()
        flat, shape = [text.encode() for row in rows for text in row], (c_int64 * 2)(len(rows), len(rows[0]))
        tensor = self.call("TF_AllocateTensor", TF_STRING, shape, 2, c_size_t(STRING_BYTES * len(flat)))
        start = self.call("TF_TensorData", tensor).value
        for index, text in enumerate(flat):
            self.call("TF_StringInit", c_void_p(start + STRING_BYTES * index))
            self.call("TF_StringCopy", c_void_p(start + STRING_BYTES * index), text, c_size_t(len(text)))

        count = len(self.outputs)
        ports, results = (Port * count)(*self.outputs.values()), (c_void_p * count)()
        feed = byref(self.inputs[name]), byref(tensor), 1
        self.checked("TF_SessionRun", self.session, None, *feed, ports, results, count, None, 0, None)
        self.call("TF_DeleteTensor", tensor)
        return {
            name: self.taken(c_void_p(result)) for name, result in zip(self.outputs, results, strict=True)
        }

    def taken(self, tensor):
        kind = NUMBERS[self.call("TF_TensorType", tensor, returns=c_int)]
        size = self.call("TF_TensorElementCount", tensor, returns=c_int64)
        values = list((kind * size).from_address(self.call("TF_TensorData", tensor).value))
        for axis in range(self.call("TF_NumDims", tensor, returns=c_int) - 1, 0, -1):
            width = self.call("TF_Dim", tensor, axis, returns=c_int64)
            values = [values[at : at + width] for at in range(0, len(values), width)]
        self.call("TF_DeleteTensor", tensor)
        return values


if __name__ == "__main__":
    request = json.load(sys.stdin)
    print(json.dumps(Session(request["library"], request["folder"]).run({"item_ids": request["item_ids"]})))
