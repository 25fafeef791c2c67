"""Runs a SavedModel through TensorFlow's C API, as TF Serving does. Imports only the standard library.

Reads JSON (library, folder, input, output, item_ids) on standard input, and prints the flat output.
"""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

TF_STRING, STRING_BYTES = 7, 24


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def main(library, folder, input, output, item_ids):
    runtime = ctypes.CDLL(library)

    def call(name, *arguments, returns=c_void_p):
        function = getattr(runtime, name)
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def check():
        if call("TF_GetCode", status, returns=c_int):
            sys.exit(call("TF_Message", status, returns=c_char_p).decode())

    def port(name):
        operation, index = name.split(":")
        return Port(call("TF_GraphOperationByName", graph, operation.encode()), int(index))

    status, graph, options = call("TF_NewStatus"), call("TF_NewGraph"), call("TF_NewSessionOptions")
    tags = (c_char_p * 1)(b"serve")
    session = call(
        "TF_LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None, status
    )
    check()

    flat = [item_id.encode() for row in item_ids for item_id in row]
    shape = (c_int64 * 2)(len(item_ids), len(item_ids[0]))
    tensor = call("TF_AllocateTensor", TF_STRING, shape, 2, c_size_t(STRING_BYTES * len(flat)))
    for index, item_id in enumerate(flat):
        cell = c_void_p(call("TF_TensorData", tensor).value + STRING_BYTES * index)
        call("TF_StringInit", cell)
        call("TF_StringCopy", cell, item_id, c_size_t(len(item_id)))

    result = c_void_p()
    feed, fetch = (byref(port(input)), byref(tensor), 1), (byref(port(output)), byref(result), 1)
    call("TF_SessionRun", session, None, *feed, *fetch, None, 0, None, status)
    check()
    count = call("TF_TensorElementCount", result, returns=c_int64)
    print(json.dumps(list((ctypes.c_float * count).from_address(call("TF_TensorData", result).value))))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
