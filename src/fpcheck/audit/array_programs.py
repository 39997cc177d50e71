"""The head of a stand-alone program that calls a kernel as `ArrayKernelUnderTest` does."""

from fpcheck.audit.program_parts import dtype_expression, program_start
from fpcheck.audit.replays import DEFINE_UNPACK
from fpcheck.targets.functions import KernelFacts

_FROM_BITS = {
    "numpy": "np.array(patterns, dtype=f'u{{np.dtype({dtype}).itemsize}}').view({dtype})",
    "torch": "torch.from_numpy(np.array(patterns, dtype=f'u{{{dtype}.itemsize}}'))"
    ".view({dtype}){to_device}",
    "jax": "jax.numpy.asarray("
    "np.array(patterns, dtype=f'u{{np.dtype({dtype}).itemsize}}').view({dtype}))",
}
_BITS = {
    "numpy": "np.asarray(y).view(f'u{y.dtype.itemsize}')",
    "torch": "y.detach().cpu().view(getattr(torch, f'uint{8 * y.dtype.itemsize}')).numpy()",
    "jax": "np.asarray(y).view(f'u{y.dtype.itemsize}')",
}

_DEFINE_RESULT = """
def result(*arrays):
    answer = {kernel}(*arrays)
    return answer[0] if isinstance(answer, tuple | list) else answer


def values(*inputs):
    return numbers(result(*map(array, inputs)))

"""
_DEFINE_BITS = """
def from_bits(patterns):
    return {from_bits}


def bits(y):
    return {bits}

"""
# For a kernel that returns its derivatives, or a function that gives them.
_OWN_GRADIENTS = """
def own_gradients(answer, upstream):
    value, *others = answer
    if not callable(others[0]):
        return [numbers(partial) * upstream for partial in others]
    found = others[0]({upstream})
    return [numbers(y) for y in (found if isinstance(found, tuple | list) else [found])]

"""
_UPSTREAM = {
    "numpy": "np.array(upstream).astype(value.dtype)",
    "torch": "torch.tensor(np.array(upstream)).to(value.dtype).to(value.device)",
    "jax": "jax.numpy.asarray(np.array(upstream).astype(value.dtype))",
}
_DEFINE_GRADIENTS = {
    "numpy": """
def gradients(*inputs, upstream):
    return own_gradients(kernel(*map(array, inputs)), upstream)

""",
    "torch": """
def gradients(*inputs, upstream):
    leaves = [array(x).requires_grad_() for x in inputs]
    value = kernel(*(leaf.clone() for leaf in leaves))
    if isinstance(value, tuple | list):
        return own_gradients(value, upstream)
    upstream = {upstream}
    found = torch.autograd.grad(value, leaves, upstream, allow_unused=True, materialize_grads=True)
    return [numbers(gradient) for gradient in found]

""",
    "jax": """
def gradients(*inputs, upstream):
    def both(arrays, upstream):
        value, pull_back = jax.vjp(kernel, *arrays)
        return value, pull_back(jax.numpy.asarray(upstream).astype(value.dtype))

    arrays = [array(x) for x in inputs]
    if isinstance(answer := kernel(*arrays), tuple | list):
        return own_gradients(answer, upstream)
    return [numbers(gradient) for gradient in {both}(arrays, np.array(upstream))[1]]

""",
}


def array_program(facts: KernelFacts, title: str, body: list[str], *, jit: bool = False) -> str:
    """A whole program. Its `body` may call these, and only those that it calls are defined.

    `values(*inputs)` and `gradients(*inputs, upstream=)` take and give float64, the second in a
    list. `result(*arrays)` is the kernel's own array of values, which `numbers` and `bits` read.
    `array(x)` and `from_bits(patterns)` make its inputs. `unpack` undoes `replays.packed`.
    """
    framework, text = facts["framework"], "\n".join(body)
    is_compiled = jit and framework == "jax"
    parts = [_DEFINE_RESULT.format(kernel="jax.jit(kernel)" if is_compiled else "kernel")]
    if "bits(" in text:
        to_device = "" if facts["device"] is None else ".to(device)"
        from_bits = _FROM_BITS[framework].format(dtype=dtype_expression(facts), to_device=to_device)
        parts.append(_DEFINE_BITS.format(from_bits=from_bits, bits=_BITS[framework]))
    if "gradients(" in text:
        upstream, both = _UPSTREAM[framework], "jax.jit(both)" if is_compiled else "both"
        parts.append(_OWN_GRADIENTS.format(upstream=upstream))
        parts.append(_DEFINE_GRADIENTS[framework].format(upstream=upstream, both=both))
    if "unpack(" in text:
        parts.append(DEFINE_UNPACK)
    return "\n".join([*program_start(facts, title, "*arrays"), "".join(parts), text]) + "\n"
