"""The backend `opdock` of torch.compile. It offers a graph's calls to the takers with no mode in
between, and joins those that one kernel can do."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.nn import functional
from torch.utils import checkpoint

from .._errors import InvalidArgument
from . import _activations, _conv, _linear, _traced
from ._activations import NONE, Activation
from ._layout import new_like, new_tensor
from ._scope import Scope, new_settings
from ._taking import TAKERS, Left, need_floats, need_valid
from ._views import LinkedView

_NORMS = functional.batch_norm, functional.group_norm, functional.instance_norm
_LAYERS = *_conv.READERS, torch._C._nn.linear
_ADDITIONS = operator.add, operator.iadd, torch.add, Tensor.add, Tensor.add_
# A graph that calls one of these has had its strides built in by Dynamo.
_LOOKS_AT_MEMORY = "as_strided", "as_strided_", "as_strided_scatter", "resize_", "set_"


class Step(NamedTuple):
    """One call. In a chain, the result of the step before stands where an argument is `...`."""

    function: Any
    arguments: Sequence[Any]
    keywords: dict[str, Any]

    def given(self, result: Any) -> tuple[Any, ...]:
        return tuple(result if argument is ... else argument for argument in self.arguments)


# ---- Chains, as they run ----


def _activation_of(step: Step) -> Activation:
    return _activations.READERS[step.function](*step.arguments, **step.keywords)[1]


def _norm_and_activation(scope: Scope, norm: Step, ending: Step) -> Any:
    taker = TAKERS[norm.function]
    return taker(scope, *norm.arguments, **norm.keywords, activation=_activation_of(ending))


def _folded(
    weight: Tensor,
    bias: Tensor | None,
    _: object,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    training: bool = False,
    momentum: float = 0,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias with a batch norm in them. The rest are F.batch_norm's."""
    terms = [term for term in (mean, variance, scale, shift) if term is not None]
    need_floats(mean, variance, scale, shift)
    need_valid(not training and variance is not None and eps > 0)
    need_valid(all(t.shape == weight.shape[:1] and t.dtype == torch.float32 for t in terms))
    factor = (variance + eps).rsqrt() * (1 if scale is None else scale)
    scaled = new_like(weight, torch.float32)
    torch.mul(weight, factor.reshape(-1, *[1] * (weight.dim() - 1)), out=scaled)
    return scaled, ((0 if bias is None else bias) - mean) * factor + (0 if shift is None else shift)


def _layer_and_endings(scope: Scope, layer: Step, *endings: Step) -> Any:
    """A batch norm in evaluation mode, a residual and an activation, in inference."""
    if torch.is_grad_enabled():
        raise Left("its gradient needs the steps' own results")
    if read := _conv.READERS.get(layer.function):
        input, weight, bias, geometry = read(*layer.arguments, **layer.keywords)
        plan = _conv.plan(scope, input, weight, bias, geometry)
        call, output, folds = plan.call, plan.new_output(), not geometry.transposed
    else:
        need_valid(not layer.keywords)
        input, weight, bias = (*layer.arguments, None)[:3]
        call, dtype = _linear.plan(scope, input, weight, bias)
        output = new_tensor(dtype, (*input.shape[:-1], len(weight)))
        input, folds = input.contiguous(), False
    residual, activation = None, NONE
    for step in endings:
        if step.function is functional.batch_norm:
            need_valid(folds and not step.keywords)
            weight, bias = _folded(weight, bias, *step.arguments)
        elif step.function in _ADDITIONS:
            (residual,) = [argument for argument in step.arguments if argument is not ...]
            need_floats(residual)
            need_valid((residual.dtype, residual.shape) == (output.dtype, output.shape))
            residual = residual if read else residual.contiguous()
        else:
            activation = _activation_of(step)
    call._replace(attrs=call.attrs + activation.attrs).run(
        [input, weight, bias, residual], [output]
    )
    return output


def _run_chain(scope: Scope, *parts: tuple[Any, ...]) -> Any:
    """Each part is a Step's members. Where the whole cannot be fused, its end still may."""
    steps = [Step(*part) for part in parts]
    result = None
    while steps:
        first = steps[0]._replace(arguments=steps[0].given(result))
        is_pair = len(steps) == 2 and steps[1].function in _activations.READERS
        try:
            if len(steps) > 1 and first.function in _LAYERS or is_pair and first.function in _NORMS:
                taker = _layer_and_endings if first.function in _LAYERS else _norm_and_activation
                output = scope.offer(taker, [first, *steps[1:]], {})
                scope.follow(first.function, output, first.arguments, first.keywords)
                return output
        except Left:
            pass
        has_links = any(type(argument) is LinkedView for argument in first.arguments)
        result, steps = scope.run(*first, has_links), steps[1:]
    return result


# ---- Finding them ----


def _function_of(node: Any) -> Any:
    if not isinstance(node, fx.Node):
        return None
    if node.op == "call_method":
        return getattr(Tensor, node.target, None)
    return node.target if node.op == "call_function" else None


def _may_follow(chain: list[fx.Node], node: fx.Node) -> bool:
    """Only the very next node can, so that nothing is moved past a write."""
    last, function = chain[-1], _function_of(node)
    if [*last.users] != [node] or node.args.count(last) != 1 or last in node.kwargs.values():
        return False
    if function in _ADDITIONS:
        first = node.args[0]
        # A sum in place must overwrite a tensor that nothing else can see.
        is_unseen = _function_of(first) in (*_LAYERS, *_NORMS) and len(first.users) == 1
        is_safe = is_unseen or function not in (operator.iadd, Tensor.add_)
        is_sum = len(node.args) == 2 and not node.kwargs and _function_of(last) not in _ADDITIONS
        return is_safe and is_sum and _function_of(chain[0]) in _LAYERS
    if function is functional.batch_norm:
        return node.args[0] is last and _function_of(last) in _conv.READERS
    return node.args[0] is last and function in _activations.READERS


def _chain_from(node: fx.Node) -> list[fx.Node]:
    chain = [node]
    if _function_of(node) in (*_LAYERS, *_NORMS):
        while _function_of(chain[-1]) not in _activations.READERS and chain[-1].next.args:
            if not _may_follow(chain, chain[-1].next):
                break
            chain.append(chain[-1].next)
    return chain


def _join(graph: fx.Graph, scope: fx.Node, chain: list[fx.Node]) -> None:
    functions = [_function_of(node) for node in chain]
    calls = [
        (tuple(... if i and a is chain[i - 1] else a for a in node.args), dict(node.kwargs))
        for i, node in enumerate(chain)
    ]

    def run(scope: Scope, calls: Any) -> Any:
        return _run_chain(scope, *[(f, *call) for f, call in zip(functions, calls, strict=True)])

    run.__name__ = "_".join(function.__name__ for function in functions)
    with graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(graph.call_function(run, (scope, calls)))
    for node in reversed(chain):
        graph.erase_node(node)


def _follower(node: fx.Node) -> Callable[..., None]:
    function = _function_of(node)

    def follow(scope: Scope, *call: Any) -> None:
        scope.follow(function, *call)

    return follow


def _checkpoint(inputs: list[Any], body: fx.GraphModule, *arguments: Any, **options: Any) -> Any:
    """In the place of Dynamo's operator, which is meant to be traced. Run as it is, that either
    keeps all its tensors, or draws other random numbers in its second call. `inputs` are the
    arguments but for the modules' buffers, which may change between the calls."""
    tensors = [a for a in inputs if isinstance(a, Tensor) and not a.is_inference()]
    watched = [(tensor, tensor._version) for tensor in tensors]

    def call(*_: Tensor) -> Any:
        if any(tensor._version != version for tensor, version in watched):
            raise RuntimeError("a checkpoint's input has been modified by an inplace operation")
        return body(*arguments)

    return checkpoint.checkpoint(
        call,
        *[tensor for tensor in tensors if tensor.requires_grad],
        use_reentrant=False,
        preserve_rng_state=options.get("preserve_rng_state", True),
        context_fn=body.meta.get("_checkpoint_context_fn", checkpoint.noop_context_fn),
    )


def _rewritten(module: fx.GraphModule) -> fx.GraphModule:
    """It has a first parameter more, for a Scope."""
    graph = fx.Graph()
    scope = graph.placeholder("opdock_scope")
    graph.output(graph.graph_copy(module.graph, {}))
    for node in graph.find_nodes(op="call_function", target=_traced.convolve):
        node.target, node.args = _traced.FUNCTIONS[node.args[0]], node.args[1:]
    for node in graph.nodes:
        if getattr(node.target, "__name__", None) == "tag_activation_checkpoint":
            inputs = [a for a in node.args[1:] if "_buffers_" not in getattr(a, "name", "")]
            node.target, node.args = _checkpoint, (inputs, *node.args)
    chains, joined = [], set()
    for node in graph.nodes:
        if node not in joined and _function_of(node) in TAKERS:
            chains.append(_chain_from(node))
            joined.update(chains[-1])
    for node in [*graph.nodes]:
        if node not in joined and node.op.startswith("call") and node.users:
            with graph.inserting_after(node):
                graph.call_function(_follower(node), (scope, node, node.args, node.kwargs))
    for chain in chains:
        _join(graph, scope, chain)
    return fx.GraphModule(module, graph)


def compile_graph(
    module: fx.GraphModule, _: Any, options: dict[str, Any] | None = None, **others: Any
) -> Callable[..., Any]:
    unknown = {*(options or {}), *others} - {"precision", "channels_last"}
    if unknown:
        raise InvalidArgument(
            f"the backend opdock has no {sorted(unknown)}: its options are precision and "
            "channels_last"
        )
    settings = new_settings(**options or {})
    for node in module.graph.nodes:
        # Such an operator's body, as a checkpoint's, runs as PyTorch's own calls.
        has_body = isinstance(node.target, torch._ops.HigherOrderOperator)
        if has_body or getattr(node.target, "__name__", node.target) in _LOOKS_AT_MEMORY:
            settings["channels_last"] = False
    forward = _rewritten(module).forward

    def run(*arguments: Any) -> Any:
        scope = Scope(settings)
        return scope.finish(forward(scope, *arguments))

    return run


# Once Dynamo has found the package's entry point, it registers the name itself.
if "opdock" not in torch._dynamo.backends.registry._BACKENDS:
    torch._dynamo.register_backend(compile_graph, "opdock")
