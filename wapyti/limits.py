"""The largest inputs that are accepted. docs/limits.md explains each."""

LINE_BYTES = 1 << 24
SEQUENCE_BYTES = 1 << 30
SEQUENCE_TOKENS = 10_000_000
TOKENS = (1 << 30) - 2  # per process: token numbers, doubled, are 32-bit
LABELS = 30_000  # a weight's key gives a label 15 bits
NBEST = 10_000
OFFSET = 1_000_000_000  # a marker's row or column
EXPRESSION_ATOMS = 1_000
EXPRESSION_STEPS = 100_000_000  # of one expression on one token
EXPRESSION_SECONDS = 2.0  # the same under %unicode
PRECISION = 1_000
WEIGHT = 1e30  # sums of weights stay finite in float32
VALUE = 1e9  # of a real-valued feature
NESTING = 32  # dicts and lists within each other, in one token
