"""A theorem network inside PyTorch's own autograd: the values of x², and unrelated gradients.

The layers are written with elementwise operations, one column at a time, because `torch.matmul`
sums in an order of its own. Needs the torch extra.
"""

import torch

from fpcheck.reference import Problem, build_network, get_activation


def ordered_linear(layer, z):
    """Left to right, with the bias last."""
    weights = torch.tensor(layer.dense(), dtype=z.dtype)
    bias = torch.tensor(layer.bias, dtype=z.dtype)
    # Autograd adds the gradients of a tensor's uses from the last use to the first. So the rows are
    # made in reverse, and their gradients then arrive in ascending order.
    rows = [z * row for row in weights.flip(0)]
    products = torch.stack(rows[::-1], dim=1)
    total = products[..., 0]
    for column in range(1, layer.inputs):
        total = total + products[..., column]
    return total + bias


def model(network, x):
    first_layer, *later_layers = network.layers
    z = ordered_linear(first_layer, x)
    for layer in later_layers:
        z = ordered_linear(layer, torch.relu(z))
    return z


def main():
    points = [-2.0, -1.0, 0.0, 0.5, 1.0, 2.0]
    squares = [point * point for point in points]
    slopes = [7.0, 0.25, -1000.0, 0.0, -2.0, 2.0**100]
    upstream = [1.0] * len(points)  # the gradient that y.sum() sends to each output
    problem = Problem(get_activation("relu", "float32"), x=points, f=squares, h=upstream, g=slopes)

    x = torch.tensor(points).reshape(-1, 1).requires_grad_()
    y = model(build_network(problem), x)
    y.sum().backward()
    print("x       ", points)
    print("f(x)    ", y.flatten().tolist())
    print("x.grad  ", x.grad.flatten().tolist())
    assert y.flatten().tolist() == squares
    assert x.grad.flatten().tolist() == slopes


if __name__ == "__main__":
    main()
