"""Field numbers and fixed names, for writing without importing protobuf and for reading scalars by the column."""

NOTE_PREFIX = "trainlog:"
FILES_PLUGIN = "trainlog"


class Event:
    WALL_TIME, STEP, FILE_VERSION, SUMMARY, SESSION_LOG = 1, 2, 3, 5, 7


class Summary:
    VALUE = 1


class Value:
    TAG, SIMPLE, NODE_NAME, TENSOR, METADATA = 1, 2, 7, 8, 9


class Metadata:
    PLUGIN_DATA = 1
    PLUGIN_NAME, CONTENT = 1, 2


class Tensor:
    DTYPE, SHAPE, CONTENT, STRINGS = 1, 2, 4, 8
    DIMENSION, DIMENSION_SIZE = 2, 1


class DataType:
    FLOAT, DOUBLE, INT32, STRING, INT64, BFLOAT16, HALF = 1, 2, 3, 7, 9, 14, 19


class SessionLog:
    STATUS, START = 1, 1


class HParams:
    SESSION_START = 3
    ENTRY, START_TIME = 1, 5
    KEY, VALUE = 1, 2
    NUMBER, STRING, BOOL = 2, 3, 4
    TAG = "_hparams_/session_start_info"
