"""Field numbers and fixed names of TensorBoard's messages, which are read and written here without protobuf."""


class Event:
    WALL_TIME, STEP, FILE_VERSION, GRAPH, SUMMARY, SESSION_LOG, RUN_METADATA, META_GRAPH = 1, 2, 3, 4, 5, 7, 8, 9


class Summary:
    VALUE = 1


class Value:
    TAG, SIMPLE, IMAGE, HISTOGRAM, AUDIO, NODE_NAME, TENSOR, METADATA = 1, 2, 4, 5, 6, 7, 8, 9


class Metadata:
    PLUGIN_DATA = 1
    PLUGIN_NAME, CONTENT = 1, 2


class Tensor:
    DTYPE, SHAPE, CONTENT, FLOATS, DOUBLES, STRINGS = 1, 2, 4, 5, 6, 8
    DIMENSION, DIMENSION_SIZE = 2, 1


class DataType:
    FLOAT, DOUBLE, STRING, BFLOAT16, HALF = 1, 2, 7, 14, 19


class SessionLog:
    STATUS, START = 1, 1


class LegacyImage:
    ENCODED = 4


class LegacyHistogram:
    MIN, MAX, LIMITS, COUNTS = 1, 2, 6, 7


class HParams:
    SESSION_START = 3
    ENTRY, START_TIME = 1, 5
    KEY, VALUE = 1, 2
    NUMBER, STRING, BOOL = 2, 3, 4
    TAG = "_hparams_/session_start_info"
