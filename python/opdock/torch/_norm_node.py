"""The autograd node of a norm, which can take in the gradient of the activation that follows it.

It finds the slope again from the norm's input. That spares a pass in the backward direction, and
the memory of the map between the two.
"""

import weakref
from collections import OrderedDict
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._activations import NONE, Activation
from ._layout import new_like, new_tensor
from ._runtime import Call, as_it_is, as_matrix
from ._taking import kernels_suit, pytorchs_grads, untraced, wanted_grads


class Norm(NamedTuple):
    epsilon: float
    groups: int = 0  # 0 for a batch norm.
    is_by_rows: bool = False  # A layer norm, whose channels are the last axis.
    fixed: tuple[Tensor, ...] = ()  # The mean and the variance, in evaluation mode.

    def call(self, activation: Activation) -> Call:
        attrs = (("epsilon", self.epsilon), *activation.attrs)
        if not self.groups:
            return Call("batch_norm", attrs)
        form = as_matrix if self.is_by_rows else as_it_is
        return Call("group_norm", (*attrs, ("groups", self.groups)), None, form)

    def compute(self, input: Tensor, weight: Tensor, bias: Tensor, activation: Activation) -> Any:
        """The output, the mean and the biased variance."""
        sets = input.numel() // len(weight) if self.is_by_rows else len(input)
        shape = (sets, self.groups) if self.groups else weight.shape
        dtype = torch.promote_types(input.dtype, torch.float32)
        outputs = new_like(input), new_tensor(dtype, shape), new_tensor(dtype, shape)
        self.call(activation).run([input, weight, bias, *self.fixed], outputs)
        return outputs

    def compute_grads(self, saved: Any, output_grad: Tensor, activation: Activation) -> Any:
        """`saved` is the input, the weight, the bias, the mean and the variance."""
        if self.is_by_rows:  # The input may have been turned back since the forward pass.
            saved, output_grad = (saved[0].contiguous(), *saved[1:]), output_grad.contiguous()
        grads = new_like(saved[0]), new_like(saved[1]), new_like(saved[1])
        call = self.call(activation).gradient(*[("fixed", True)] if self.fixed else [])
        call.run([*saved, output_grad], grads)
        return grads

    def in_pytorch(self, input: Tensor, weight: Tensor, bias: Tensor) -> Any:
        if self.is_by_rows:
            return torch.layer_norm(input, weight.shape, weight, bias, self.epsilon)
        if self.groups:
            return torch.group_norm(input.contiguous(), self.groups, weight, bias, self.epsilon)
        statistics = [t.to(input.dtype) for t in self.fixed] or [None, None]
        is_training = not self.fixed
        return torch.batch_norm(
            input, weight, bias, *statistics, is_training, 0, self.epsilon, False
        )


def _copy_terms(node: Any) -> None:
    """The slope is that of the forward pass, even if a program changes the weight or the bias."""
    node.copies = [term.detach().clone() for term in node.terms]


def _through_activation(node: Any, inputs: Any, activation: Activation, output_grad: Tensor) -> Any:
    """The gradient of the map between the norm and the activation."""
    input, *terms = inputs
    if kernels_suit(output_grad):
        normal = node.norm.compute(input, *node.copies, NONE)[0]
        return activation.compute_grad(normal, output_grad)
    # The old values, whose gradients go to the parameters.
    old = [copy + (t - t.detach()) for copy, t in zip(node.copies, terms, strict=True)]
    with torch.autocast("cpu", enabled=False):
        normal = node.norm.in_pytorch(input.float(), *[t.float() for t in old])
    return activation.gradient(output_grad.float(), normal)


def _grads(node: Any, saved: Any, activation: Activation, output_grad: Tensor) -> Any:
    input, weight, *statistics = saved
    inputs, is_fused = (input, weight, node.terms[1]), activation is not NONE
    if kernels_suit(output_grad) and (not is_fused or torch.equal(weight, node.copies[0])):
        terms = node.copies if is_fused else inputs[1:]
        return node.norm.compute_grads((input, *terms, *statistics), output_grad, activation)
    if is_fused:
        output_grad = _through_activation(node, inputs, activation, output_grad)
    return pytorchs_grads(node.norm.in_pytorch, inputs, output_grad, wanted_grads(node, *inputs))


class OpdockNorm(torch.autograd.Function):
    """`plan` is the Norm, its activation, and a function that is given the statistics. A checkpoint
    may end its second call as the tensors are saved, and PyTorch has used them by then."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor, plan: Any) -> Any:
        ctx.norm, ctx.activation, use_statistics = plan
        output, *statistics = ctx.norm.compute(input, weight, bias, ctx.activation)
        use_statistics(*statistics)
        if ctx.norm.fixed:  # The running averages may move on, but these are copies.
            ctx.norm = ctx.norm._replace(fixed=tuple(statistics))
        ctx.save_for_backward(input, weight, *statistics)
        ctx.set_materialize_grads(False)
        ctx.terms, ctx.version = (weight, bias), output._version
        ctx.handed_over = {}  # By backward pass: an ending's activation and its output's gradient.
        if ctx.activation is not NONE:
            _copy_terms(ctx)
        elif not ctx.norm.is_by_rows:
            ctx.take_in, ctx.is_watched = _take_in, False
        return output

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor | None) -> Any:
        saved, ending = ctx.saved_tensors, ctx.handed_over.pop(_this_pass(), None)
        own = None if output_grad is None else _grads(ctx, saved, ctx.activation, output_grad)
        if ending is None:
            return *(own or [None] * 3), None
        grads = _grads(ctx, saved, *ending)
        if own:
            grads = [
                None if a is None or b is None else a + b for a, b in zip(own, grads, strict=True)
            ]
        return *grads, None


def _this_pass() -> int:
    return int(torch._C._current_graph_task_id())


class OpdockNormEnding(torch.autograd.Function):
    """An activation that is not in place. Unless something can still ask for its input's gradient,
    it hands its own over to the norm's node."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, activation: Activation) -> Tensor:
        ctx.activation, ctx.input = activation, weakref.ref(input)
        # Tensor.register_hook would do the same, and adds to this dictionary.
        ctx.hooks = input._backward_hooks = OrderedDict()
        input.grad_fn._register_hook_dict(input)
        return activation.compute(input, new_like(input))

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        node = ctx.next_functions[0][0]
        if ctx.input() is None and not ctx.hooks and not node.is_watched:
            node.handed_over[_this_pass()] = ctx.activation, output_grad
            return None, None
        inputs = *node.saved_tensors[:2], node.terms[1]
        return _through_activation(node, inputs, ctx.activation, output_grad), None


def _take_in(node: Any, output: Tensor, activation: Activation, inplace: bool) -> Any:
    """Runs an activation on the node's output. Returns None if something else may have seen that,
    which shows in a later node, a write or a hook."""
    is_next = torch.autograd._get_sequence_nr() == node._sequence_nr() + 1
    is_watched = node.is_watched or output._backward_hooks is not None or output.retains_grad
    if not is_next or is_watched or output._version != node.version:
        return None
    if not inplace and torch._C._autograd._top_saved_tensors_default_hooks(True):
        return None  # A checkpoint hands each saved tensor out only once.
    _copy_terms(node)
    if not inplace:
        return OpdockNormEnding.apply(output, activation)
    node.activation = activation
    torch.autograd.graph.increment_version(output)
    return activation.compute(output, output)
