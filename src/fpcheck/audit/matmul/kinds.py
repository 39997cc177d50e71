"""The kinds of fault of a matmul. A fault has the kind of its cause, or else of its symptom."""

from enum import StrEnum


class Kind(StrEnum):
    # Symptoms in a result.
    WRONG_VALUE = "wrong-value"
    SPURIOUS_NAN = "spurious-nan"
    LOST_NAN = "lost-nan"
    LOST_INFINITY = "lost-infinity"
    UNROUNDED_OUTPUT = "unrounded-output"
    # Symptoms of a whole call.
    RAISED = "raised"
    CRASHED = "crashed"
    HUNG = "hung"
    WRONG_SHAPE = "wrong-shape"
    CHANGED_INPUT = "changed-input"
    REUSED_OUTPUT = "reused-output"
    # Causes.
    ZEROED_RESULTS = "zeroed-results"
    DROPPED_TERMS = "dropped-terms"
    DOUBLED_TERMS = "doubled-terms"
    NARROW_SUMS = "narrow-sums"
    NARROW_OPERANDS = "narrow-operands"
    ROUNDED_PRODUCTS = "rounded-products"
    OUTPUT_ROUNDING = "output-rounding"
    DOUBLE_ROUNDING = "double-rounding"
    FLUSHED_SUBNORMALS = "flushed-subnormals"
    SATURATION = "saturation"
    TENSOR_CORE = "tensor-core"
    OTHER_ORDER = "other-order"
    IGNORED_STRIDES = "ignored-strides"
    DEPENDS_ON_EARLIER_CALLS = "depends-on-earlier-calls"
    INTERMITTENT = "intermittent"
    # Relations that were required.
    DEPENDS_ON_BATCH = "depends-on-batch"
    NOT_REPEATABLE = "not-repeatable"
