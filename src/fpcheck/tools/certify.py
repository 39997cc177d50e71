"""`fpcheck certify`: read a model and its inputs, certify them, and attack what is left."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from fpcheck.harness.documents import write_document
from fpcheck.reference import Arithmetic, Certifier, Format, Network, get_format
from fpcheck.reference.files import require_writable
from fpcheck.reference.robustness import attacks
from fpcheck.support.progress import progress_bar
from fpcheck.targets.declarations import read_name_or_file
from fpcheck.targets.models.loading import read_model
from fpcheck.targets.models.stored import StoredModel
from fpcheck.targets.names import AnyPath
from fpcheck.tools.cast_errors import cast_error
from fpcheck.tools.certify_inputs import input_width, read_inputs, read_labels
from fpcheck.tools.certify_result import Certification
from fpcheck.tools.certify_text import arithmetic_assumptions


def _existing_files(*sources: object) -> list[Path]:
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    return [path for path in paths if path.exists()]


def _scope_assumptions(model: StoredModel, fmt: Format, casts_inputs: bool) -> list[str]:
    """Which outputs and which inputs the certificate speaks of."""
    assumptions = []
    if model.final_softmax:
        assumptions.append(
            f"The class is read from the logits, which are what is certified. The final "
            f"{model.final_softmax} is left out; its rounding can tie two classes."
        )
    if casts_inputs:
        assumptions.append(
            f"An input is any real vector within the radius, cast to the nearest {fmt} values. "
            "The cast is covered."
        )
    else:
        assumptions.append(
            f"An input is a vector of {fmt} values within the radius. A wider input that is cast "
            f"to {fmt} can leave the ball that way; --cast-inputs covers the cast."
        )
    return assumptions


def certify(
    model: AnyPath | Network,
    inputs: AnyPath | ArrayLike,
    *,
    eps: float,
    format: str | Format,
    accumulator: str | Format | None = None,
    flush_to_zero: bool = False,
    round_before_bias: bool = False,
    cast_inputs: bool = False,
    labels: AnyPath | ArrayLike | None = None,
    layers: Sequence[str] | None = None,
    attack: bool = False,
    json_file: AnyPath | None = None,
    arithmetic: AnyPath | Mapping[str, Any] | Arithmetic | None = None,
) -> Certification:
    """Certify a model, with its weights cast to `format`, on ℓ2 balls around the inputs.

    `cast_inputs` also covers wider inputs that are cast to the format. `labels` are the true
    classes, and `layers` names a state dict's layers in the order in which they run.
    `arithmetic` is the name of a tensor core such as "h100", a declaration, or a file with one.
    """
    started = time.perf_counter()
    fmt = get_format(format).require_signed("a network")
    if json_file is not None:
        require_writable(Path(json_file), *_existing_files(model, inputs, labels, arithmetic))
    declared = read_name_or_file(arithmetic)

    stored = read_model(model, layers, input_width(inputs)).with_cast_remarks(fmt, "certificate")
    x, input_assumptions = read_inputs(inputs, stored)
    certifier = Certifier(
        stored.network.cast(fmt),
        accumulator=accumulator,
        flushes_subnormals=flush_to_zero,
        rounds_before_bias=round_before_bias or stored.rounds_before_bias,
        casts_inputs=cast_inputs or stored.casts_inputs,
        arithmetic=declared,
    )
    true_classes = None
    if labels is not None:
        true_classes = read_labels(labels, inputs=len(x), classes=stored.network.outputs)

    with progress_bar("certifying", len(x)) as progress:
        certificate = certifier.certify(x, eps, progress=progress)
    counterexamples = None
    if attack:
        with progress_bar("attacking", attacks.MOST_BALLS + attacks.MOST_WALKS) as progress:
            counterexamples = attacks.attack(certifier, x, eps, certificate, progress=progress)

    assumptions = stored.assumptions + input_assumptions
    assumptions += _scope_assumptions(stored, fmt, certifier.casts_inputs)
    assumptions += arithmetic_assumptions(certifier.runs)
    certification = Certification(
        runs=certifier.runs,
        eps=eps,
        certificate=certificate,
        weight_loss=cast_error(stored.nonzero_parameters(), fmt),
        input_loss=cast_error(x, fmt),
        counterexamples=counterexamples,
        seconds=time.perf_counter() - started,
        note=" ".join(assumptions + stored.warnings),
        assumptions=assumptions,
        warnings=stored.warnings,
        layers=stored.layer_names,
        casts_inputs=certifier.casts_inputs,
        labels=true_classes,
    )
    if json_file is not None:
        write_document(Path(json_file), certification.as_json())
    return certification
