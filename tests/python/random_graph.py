"""Seeded random graphs whose sizes are symbolic, with NumPy's answer for each of several feeds."""

import math
import random

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

FEEDS, MOST_ELEMENTS = 7, 20000
KEEPING_RANK = "activation residual cut positions pad resize conv pool matmul concat transpose"
STEPS = f"{KEEPING_RANK} merge split expand reduce branch loop".split()
ARITHMETIC = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
ARITHMETIC |= {"Div": np.floor_divide, "Mod": np.mod}


def along(axis, index):
    return (slice(None),) * axis + (index,)


def windows(x, kernel, stride, auto_pad, fill):
    """With the axes of x, and then those of a window."""
    pads = [(0, 0), (0, 0)]
    for size in x.shape[2:]:
        total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
        pads.append((total // 2, total - total // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1])
    axes = range(2, x.ndim)
    views = sliding_window_view(np.pad(x, pads, constant_values=fill), [kernel] * len(axes), axes)
    return views[(slice(None),) * 2 + (slice(None, None, stride),) * len(axes)]


class Graph:
    """Each of STEPS adds nodes that read x, and returns the name of the result, or None if it would
    not be valid for every feed. `values` has each tensor's value in each feed."""

    def __init__(self, seed, steps=STEPS):
        r = self.r = random.Random(seed)
        self.rng, self.nodes, self.weights, self.values = np.random.default_rng(seed), [], [], {}
        open_sizes = {"batch": [0, 1, 1, 2, 3], "rows": [1, 2, 5, 8, 17], "columns": [1, 3, 4, 21]}
        open_sizes["columns"] += [0] * r.randint(0, 1)
        dims = ["batch", r.choice([1, 3, 4, 16]), *r.sample(["rows", "columns"], r.randint(1, 2))]
        self.dims = {"x": dims, "y": [*dims[:-1], "other"]}
        open_sizes["other"] = [0, 1, 6]
        feeds = [{k: r.choice(v) for k, v in open_sizes.items()} for _ in range(FEEDS)]
        for name, dims in self.dims.items():
            self.values[name] = [self.normal([f.get(d, d) for d in dims]) for f in feeds]
        self.floats = ["y", "x"]
        for _ in range(r.randint(4, 14)):
            self.step(r.choice(self.floats[-r.choice([1, 1, 3, 99]) :]), steps)
        read = {name for node in self.nodes for name in node.input}
        self.outputs = [n for n in self.floats[2:] if n not in read or r.random() < 0.1]
        self.outputs = self.outputs or [self.activation("x")]

    def model(self):
        inputs = [helper.make_tensor_value_info(n, 1, dims) for n, dims in self.dims.items()]
        outputs = [*map(helper.make_empty_tensor_value_info, self.outputs)]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def feed(self, number):
        return {name: self.values[name][number] for name in self.dims}

    def step(self, x, steps):
        y = getattr(self, self.r.choice(steps))(x) or x
        if max(value.size for value in self.values[y]) > MOST_ELEMENTS:
            return x
        self.floats += [y] * (y != x)
        return y

    def normal(self, shape, scale=1.0):
        return self.rng.normal(0, scale, shape).astype("f4")

    def name(self, values=None):
        self.values[name := f"v{len(self.values)}"] = values
        return name

    def tensor(self, value):
        if isinstance(value, str):
            return value
        name = self.name([np.asarray(value)] * FEEDS)
        self.weights.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, op, answer, *inputs, **attrs):
        """An input is a name, a constant, or "". `answer` gets those that are not omitted."""
        names = [*map(self.tensor, inputs)]
        feeds = zip(*(self.values[name] for name in names if name), strict=True)
        output = self.name([np.asarray(answer(*arguments)) for arguments in feeds])
        self.nodes.append(helper.make_node(op, names, [output], **attrs))
        return output

    def rank(self, x):
        return self.values[x][0].ndim

    def axis(self, x):
        return self.r.randrange(self.rank(x))

    def least(self, x, axis):
        return min(value.shape[axis] for value in self.values[x])

    def constant_size(self, x, axis):
        sizes = {value.shape[axis] for value in self.values[x]}
        return sizes.pop() if len(sizes) == 1 else 0

    def size(self, x, axis):
        """As a list of one, in the ways that exporters write it."""
        if self.r.random() < 0.3:
            return self.node("Shape", lambda v: [v.shape[axis]], x, start=axis, end=axis + 1)
        scalar = self.node("Gather", np.take, self.node("Shape", np.shape, x), axis)
        return self.node("Unsqueeze", lambda v, _: v[None], scalar, [0])

    def any_size(self):
        x = self.r.choice(self.floats)
        size = self.size(x, self.axis(x))
        for op in self.r.choices([*ARITHMETIC], k=self.r.randint(0, 2)):
            size = self.node(op, ARITHMETIC[op], size, [self.r.randint(1, 3)])
        return size

    def small_size(self):
        return self.node("Mod", np.mod, self.any_size(), [self.r.randint(2, 5)])

    def scalar(self, size):
        return self.node("Squeeze", np.squeeze, size)

    def join(self, parts, axis=0):
        return self.node("Concat", lambda *v: np.concatenate(v, axis), *parts, axis=axis)

    def reshape(self, x, sizes):
        return self.node("Reshape", np.reshape, x, self.join(sizes), allowzero=1)

    def others(self, x, suits):
        """The tensors of its rank, with each pair of shapes as `suits` wants it."""
        return [
            name
            for name in self.floats
            if self.rank(name) == self.rank(x)
            and all(
                suits(i, a.shape[i], b.shape[i])
                for a, b in zip(self.values[x], self.values[name], strict=True)
                for i in range(a.ndim)
            )
        ]

    def activation(self, x):
        functions = {"Relu": lambda v: np.maximum(v, 0), "Tanh": np.tanh, "Neg": np.negative}
        return self.node(*self.r.choice([*functions.items()]), x)

    def residual(self, x):
        other = self.r.choice(self.others(x, lambda _, a, b: a == b or 1 in (a, b)))
        op = self.r.choice(["Add", "Add", "Max"])
        return self.node(op, ARITHMETIC[op], x, other)

    def concat(self, x):
        axis = self.axis(x)
        other = self.r.choice(self.others(x, lambda i, a, b: a == b or i == axis))
        return self.join(self.r.sample([x, other], 2), axis)

    def transpose(self, x):
        order = self.r.sample(range(self.rank(x)), self.rank(x))
        return self.node("Transpose", lambda v: v.transpose(order), x, perm=order)

    def merge(self, x):
        sizes, axis = [self.size(x, i) for i in range(self.rank(x))], self.axis(x)
        if axis:
            both = self.node("Mul", np.multiply, sizes[axis - 1], sizes[axis])
            is_known = all(self.least(x, i) for i in range(len(sizes)) if i not in (axis - 1, axis))
            sizes[axis - 1 : axis + 1] = [[-1] if is_known and self.r.random() < 0.5 else both]
            return self.reshape(x, sizes)

    def split(self, x):
        sizes, axis = [self.size(x, i) for i in range(self.rank(x))], self.axis(x)
        parts = 2 - any(value.shape[axis] % 2 for value in self.values[x])
        sizes[axis : axis + 1] = [self.node("Div", np.floor_divide, sizes[axis], [parts]), [parts]]
        return self.reshape(x, sizes) if len(sizes) <= 5 else None

    def cut(self, x):
        axis, step = self.axis(x), self.r.choice([1, 1, 2, -1])
        from_end = self.node("Neg", np.negative, self.any_size())
        start = self.r.choice([[0], [1], self.small_size(), from_end]) if step > 0 else [-1]
        end = self.r.choice([[2**63 - 1], [-1], self.any_size()] if step > 0 else [[-(2**63)]])

        def answer(v, start, end, *_):
            return v[along(axis, slice(start[0], end[0], step))]

        return self.node("Slice", answer, x, start, end, [axis], [step])

    def expand(self, x):
        axis = self.axis(x)
        wide = self.node("Unsqueeze", lambda v, _: np.expand_dims(v, axis), x, [axis])
        shape = self.join([self.small_size(), [1] * (self.rank(x) - axis)])
        if self.rank(x) < 5:
            return self.node("Expand", lambda v, s: v * np.ones(s, "f4"), wide, shape)

    def positions(self, x):
        start = self.scalar(self.any_size())
        end = self.node("Add", np.add, start, self.scalar(self.size(x, self.rank(x) - 1)))
        numbers = self.node("Range", np.arange, start, end, 1)
        numbers = self.node("Cast", lambda v: v.astype("f4"), numbers, to=TensorProto.FLOAT)
        return self.node("Add", np.add, x, self.node("Sin", np.sin, numbers))

    def pad(self, x):
        axis = self.axis(x)
        mode = self.r.choice(["constant", "edge"]) if self.least(x, axis) else "constant"

        def answer(v, pads, _):
            return np.pad(v, [pads if i == axis else (0, 0) for i in range(v.ndim)], mode)

        pads = self.join(self.r.sample([self.small_size(), [self.r.randint(0, 2)]], 2))
        return self.node("Pad", answer, x, pads, "", [axis], mode=mode)

    def resize(self, x):
        axis = self.rank(x) - 1

        def answer(v, sizes):
            places = np.arange(sizes[-1]) * v.shape[-1] / sizes[-1]
            low = places.astype(int)
            high, share = np.minimum(low + 1, v.shape[-1] - 1), (places - low).astype("f4")
            return v[..., low] * (1 - share) + v[..., high] * share

        if axis >= 2 and self.least(x, axis):
            length = self.node("Add", np.add, self.any_size(), [1])
            sizes = self.join([self.node("Shape", lambda v: v.shape[:-1], x, end=-1), length])
            attrs = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
            return self.node("Resize", answer, x, "", "", sizes, **attrs)

    def window(self, x):
        """The arguments of `windows`, and the attributes. None if x has no room for one."""
        count, kernel = self.rank(x) - 2, self.r.randint(1, 3)
        stride, auto_pad = self.r.randint(1, kernel), self.r.choice(["SAME_UPPER", "SAME_LOWER"])
        attrs = dict(kernel_shape=[kernel] * count, strides=[stride] * count, auto_pad=auto_pad)
        if count > 0 and all(self.least(x, i) for i in range(1, 2 + count)):
            return (kernel, stride, auto_pad), attrs

    def conv(self, x):
        def answer(v, w):
            views, count = windows(v, *window[0], 0), v.ndim - 2
            axes = [1, *range(2 + count, views.ndim)], range(1, w.ndim)
            return np.moveaxis(np.tensordot(views, w, axes), -1, 1)

        if (window := self.window(x)) and (channels := self.constant_size(x, 1)):
            shape = [self.r.choice([1, 4, 16]), channels, *window[1]["kernel_shape"]]
            weights = self.normal(shape, math.prod(shape[1:]) ** -0.5)
            return self.node("Conv", answer, x, weights, **window[1])

    def pool(self, x):
        def answer(v):
            views = windows(v, *window[0], np.nan)
            return function(views, tuple(range(v.ndim, views.ndim)))

        op, function = self.r.choice([("MaxPool", np.nanmax), ("AveragePool", np.nanmean)])
        if window := self.window(x):
            return self.node(op, answer, x, **window[1])

    def matmul(self, x):
        if depth := self.constant_size(x, -1):
            weights = self.normal([depth, self.r.choice([1, 5, 32])], depth**-0.5)
            return self.node("MatMul", np.matmul, x, weights)
        if (rank := self.rank(x)) > 1 and max(v.size * v.shape[-2] for v in self.values[x]) < 1e6:
            order = [*range(rank - 2), rank - 1, rank - 2]
            other = self.node("Transpose", lambda v: v.transpose(order), x, perm=order)
            return self.node("MatMul", np.matmul, x, self.node("Tanh", np.tanh, other))

    def reduce(self, x):
        axis, keeps = self.axis(x), self.rank(x) < 3 or self.r.random() < 0.5
        ways = [("ReduceSum", np.sum), ("ReduceMean", np.mean), ("ReduceMax", np.max)]
        op, function = self.r.choice(ways if self.least(x, axis) else ways[:1])
        return self.node(
            op, lambda v, _: function(v, axis, keepdims=keeps), x, [axis], keepdims=keeps
        )

    def branch(self, x):
        """The condition follows from a size, or from the data."""
        total = self.node("ReduceSum", np.sum, self.node("Sign", np.sign, "x"), keepdims=0)
        pair = self.r.choice([(self.scalar(self.any_size()), 2), (total, np.float32(0.5))])
        condition = self.node("Greater", np.greater, *pair)
        outer, floats, bodies, results = self.nodes, self.floats, {}, []
        for name in "then_branch", "else_branch":
            self.nodes, self.floats = [], floats.copy()
            y = self.step(self.step(x, KEEPING_RANK.split()), KEEPING_RANK.split())
            results.append(self.values[y := self.activation(y)])
            ports = [helper.make_empty_tensor_value_info(y)]
            bodies[name] = helper.make_graph(self.nodes, name, [], ports)
        self.nodes, self.floats, answers = outer, floats, zip(*results, strict=True)
        return self.node("If", lambda truth: next(answers)[not truth], condition, **bodies)

    def loop(self, x):
        """A step for each index along an axis, which adds that part of x, or appends it."""
        axis, appends = self.axis(x), self.r.random() < 0.5
        i, c, v, first, end, part, half, result = (self.name() for _ in range(8))
        make, ports = helper.make_node, helper.make_tensor_value_info
        nodes = [
            make("Unsqueeze", [i, self.tensor([0])], [first]),
            make("Add", [first, self.tensor([1])], [end]),
            make("Slice", [x, first, end, self.tensor([axis])], [part]),
            make("Mul", [v, self.tensor(np.float32(0.5))], [half]),
            make("Concat", [half, part], [result], axis=axis)
            if appends
            else make("Add", [half, part], [result]),
        ]
        inputs = [
            ports(i, TensorProto.INT64, []),
            ports(c, TensorProto.BOOL, []),
            ports(v, 1, None),
        ]
        body = helper.make_graph(nodes, "body", inputs, [inputs[1], ports(result, 1, None)])

        def answer(count, whole):
            state = whole
            for index in range(count):
                pair = state * np.float32(0.5), whole[along(axis, slice(index, index + 1))]
                state = np.concatenate(pair, axis) if appends else np.add(*pair)
            return state

        if max(value.shape[axis] for value in self.values[x]) < 50:
            return self.node("Loop", answer, self.scalar(self.size(x, axis)), "", x, body=body)
