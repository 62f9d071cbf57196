"""A loaded graph, with executors for the shapes that it has been given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_size_t, c_void_p
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from . import _c
from ._arrays import DTYPES, buffers, empty_for, shape_of, shape_of_value, to_tensor
from ._executor import Executor, interruptibly
from .errors import InvalidError, UnsupportedError
from .report import Report, report_on

if TYPE_CHECKING:
    from ._arrays import Array

    Shapes = dict[str, tuple[int, ...]]

MOST_KEPT = 4  # executors, each for one set of shapes
NEEDS_SHAPES = "give the shapes of the inputs at import"  # the importer's words
PRECISIONS = {None: 0, "f32": 0, "f16": 1, "tf32": 2}


@dataclass(frozen=True)
class Options:
    """How a model runs; see graft_executor_options."""

    backends: str | Sequence[str] = ""
    deny: str | Sequence[str] = ""
    precision: Literal["f32", "f16", "tf32"] | None = None
    threads: int = 0
    device: int = 0
    seed: int = 0
    rewrites: bool = True
    fusion: bool = True
    tuning: str | None = None
    state: Mapping[str, str] = field(default_factory=dict)  # each input's output


@dataclass(frozen=True)
class Input:
    name: str
    dtype: Any
    shape: tuple[int | str, ...] | None  # with the name of each free axis; None if it has none


def _describe(port: Any) -> Input:
    sizes = (_c.text(symbol) or size for size, symbol in zip(shape_of(port), port.symbols))
    return Input(_c.text(port.name), DTYPES[port.dtype], None if port.any_shape else tuple(sizes))


def _joined(items: str | Sequence[str]) -> bytes:
    return _c.encoded(items if isinstance(items, str) else ",".join(items))


def _made(create: Any, destroy: Any, *arguments: Any) -> _c.Handle:
    """For a call that logs, where Ctrl-C would be lost."""
    made: list[_c.Handle] = []
    interruptibly(lambda: made.append(_c.Handle(create, destroy, *arguments)))
    return made[0]


def _watched(
    work: Callable[[Callable[..., bool]], None], progress: Callable[[float], object] | None
) -> None:
    """For a call with a hook that tells of its progress and can cancel it."""
    failures: list[BaseException] = []
    cancelled = threading.Event()

    def hook(_: Any, share: float, *more: Any) -> bool:
        try:
            if progress:
                progress(share)
        except BaseException as failure:  # ctypes would only print it
            failures.append(failure)
        return not failures and not cancelled.is_set()

    try:
        interruptibly(lambda: work(hook), cancelled.set)
    finally:
        if failures:
            raise failures[0]


class Model:
    """What graft.load gives. Threads may share one, and then take turns."""

    def __init__(self, read: Callable[[Mapping[Any, Any]], _c.Handle], options: Options) -> None:
        """`read` gives the graph, with the shapes that it is given in place of those declared."""
        self._read = read  # kept only where it is needed, since it may hold the model's bytes
        self.inputs: list[Input] = []
        self.outputs: list[str] = []
        self._is_one_graph = True  # or else each set of shapes needs its own import
        try:
            graph = self._learn_ports(read({}))
            self._read = lambda shapes: graph
        except UnsupportedError as refusal:
            causes = str(refusal).splitlines()[1:]
            if not causes or not all(NEEDS_SHAPES in cause for cause in causes):
                raise
            self._is_one_graph = False
        self._options = self._checked(options)
        self._lock = threading.RLock()
        self._kept: dict[Any, Executor] = {}  # the one that was used last comes last
        self._current: Executor | None = None
        self._shapes: Shapes = {}

    @property
    def options(self) -> Options:
        return self._options

    def _learn_ports(self, graph: _c.Handle) -> _c.Handle:
        self.inputs = [_describe(port) for port in _c.ports(_c.lib.graft_graph_input, graph)]
        self.outputs = [_c.text(port.name) for port in _c.ports(_c.lib.graft_graph_output, graph)]
        return graph

    def _checked(self, options: Options) -> Options:
        if options.precision not in PRECISIONS:
            raise InvalidError(f"precision is 'f32', 'f16' or 'tf32', not {options.precision!r}")
        if self.outputs:
            self._check_names(options.state)
        return options

    def _check_names(self, given: Mapping[str, Any]) -> None:
        names = [port.name for port in self.inputs]
        for name in given:
            if name not in names:
                raise InvalidError(f"the model has no input {name!r}; it has {', '.join(names)}")

    def _convert(self, inputs: Any) -> dict[str, Array]:
        if not self.outputs:
            named = inputs.items() if isinstance(inputs, Mapping) else [(None, inputs)]
            self._learn_ports(self._read({name: shape_of_value(value) for name, value in named}))
            self._check_names(self._options.state)
        needed = [port.name for port in self.inputs if port.name not in self._options.state]
        if not isinstance(inputs, Mapping):
            if len(needed) != 1:
                raise InvalidError(f"give the inputs by name: {', '.join(needed)}")
            inputs = {needed[0]: inputs}
        self._check_names(inputs)
        if missing := [name for name in needed if name not in inputs]:
            raise InvalidError(f"no value is given for {', '.join(missing)}")
        given = (port for port in self.inputs if port.name in inputs)
        tensors = {port.name: to_tensor(port.name, inputs[port.name], port.dtype) for port in given}
        for port in self.inputs:  # the library takes a binding without axes for one without a shape
            if port.shape and port.name in tensors and not tensors[port.name].ndim:
                raise InvalidError(
                    f"input '{port.name}' has the shape {port.shape}, not one number"
                )
        return tensors

    def _c_options(self, options: Options, shapes: Shapes, inherited: bool = False) -> Any:
        bindings = [
            _c.sized(
                _c.Binding,
                name=_c.encoded(port.name),
                rank=len(shapes.get(port.name, ())),
                shape=_c.Shape(*shapes.get(port.name, ())),
                state=_c.encoded(options.state[port.name]) if port.name in options.state else None,
                inherited=inherited,
            )
            for port in self.inputs
        ]
        return _c.sized(
            _c.ExecutorOptions,
            bindings=_c.array(_c.Binding, bindings),
            binding_count=len(bindings),
            backends=_joined(options.backends),
            deny=_joined(options.deny),
            precision=PRECISIONS[options.precision],
            threads=options.threads,
            device_index=options.device,
            no_rewrites=not options.rewrites,
            no_fusion=not options.fusion,
            seed=options.seed,
            tuning=None if options.tuning is None else _c.encoded(options.tuning),
            inherited=inherited,
        )

    def _make(self, options: Options, shapes: Shapes, parent: Executor | None) -> Executor:
        """One that is derived takes over the state, and goes on with the random numbers."""
        create = _c.lib.graft_executor_derive if parent else _c.lib.graft_executor_create
        given = byref(self._c_options(options, shapes, parent is not None))
        source = parent.handle if parent else self._read(shapes)
        return Executor(_made(create, _c.lib.graft_executor_destroy, source, given), options.state)

    def _make_for(self, shapes: Shapes) -> Executor:
        if self._is_one_graph or not self._current:
            return self._make(self._options, shapes, self._current)
        # This is another graph, so nothing is taken over.
        state = {name: self.state(name) for name in self._options.state if name not in shapes}
        made = self._make(self._options, {**{n: t.shape for n, t in state.items()}, **shapes}, None)
        for name, tensor in state.items():
            self._copy_state(made, _c.lib.graft_state_write, name, tensor)
        return made

    def _select(self, tensors: Mapping[str, Array]) -> Executor:
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        if self._current and all(self._shapes.get(name) == shapes[name] for name in shapes):
            return self._current
        key = tuple(shapes.items())
        chosen = self._kept.pop(key, None) or self._make_for(shapes)
        # An executor that is kept would come back with old state.
        kept = [] if self._options.state else list(self._kept.items())[1 - MOST_KEPT :]
        self._kept = dict([*kept, (key, chosen)])
        self._shapes = {_c.text(port.name): shape_of(port) for port in chosen.inputs}
        self._current = chosen
        return chosen

    def _executor(self, inputs: Any = None) -> Executor:
        """For the shapes of these inputs, or else the last ones, or else those declared."""
        return self._select({} if inputs is None else self._convert(inputs))

    def run(self, inputs: Any) -> dict[str, Array]:
        """Takes a value for each input by name, or a bare one for the only input. A value for an
        input that is state replaces that state."""
        with self._lock:
            executor = self._current
            if executor is None or not executor.take_as_they_are(inputs):
                tensors = self._convert(inputs)
                executor = self._select(tensors)
                executor.take(tensors)
                for name in self._options.state.keys() & tensors.keys():
                    self._copy_state(executor, _c.lib.graft_state_write, name, tensors[name])
            return executor.run()

    def configure(self, **changes: Any) -> None:
        """Changes Options, such as `backends`. State carries over. A failure changes nothing."""
        with self._lock:
            options = self._checked(replace(self._options, **changes))
            if self._current:
                self._current = self._make(options, self._shapes, self._current)
            self._options, self._kept = options, {}

    def explain(self, inputs: Any = None) -> Report:
        with self._lock:
            return report_on(self._executor(inputs).handle)

    def verify(self, inputs: Any) -> float:
        """Gives the largest relative error of an output against the reference, or raises
        MismatchError. It leaves the state alone, and takes that of the model as an input."""
        with self._lock:
            tensors = self._convert(inputs)
            self._select(tensors)
            tensors = {**{name: self.state(name) for name in self._options.state}, **tensors}
            executor = self._make(replace(self._options, state={}), self._shapes, None)
        executor.take(tensors)
        results = executor.run()
        worst = _c.sized(_c.Comparison)
        _c.call(_c.lib.graft_verify_outputs, *executor.arguments, byref(worst))
        del results  # they had to last until here
        return float(worst.error)

    def tune(
        self,
        inputs: Any = None,
        seconds: float = 10,
        progress: Callable[[float], object] | None = None,
    ) -> str:
        """Measures the backends, and goes on with the best placement. Gives the text to store, and
        to pass as the option `tuning`. Other threads may run the model meanwhile."""
        with self._lock:
            tensors = {} if inputs is None else self._convert(inputs)
            like = self._select(tensors)
        given = buffers([tensors.get(port.name) for port in self.inputs])
        texts = []

        def work(hook: Callable[..., bool]) -> None:
            wanted = _c.sized(
                _c.TuneOptions,
                milliseconds=min(max(1, round(seconds * 1000)), 2**32 - 1),
                inputs=given,
                input_count=len(given),
                progress=_c.TuneProgress(hook),
            )
            made = _c.Handle(
                _c.lib.graft_tune, _c.lib.graft_tuning_destroy, like.handle, byref(wanted)
            )
            texts.append(_c.text(made.read(_c.Tuning).text))

        _watched(work, progress)
        self.configure(tuning=texts[0])
        return texts[0]

    def run_tiled(
        self,
        inputs: Any,
        tile: int = 0,
        blend: int = 0,
        progress: Callable[[float], object] | None = None,
    ) -> dict[str, Array]:
        """As `run`, on a picture of any size; see graft_tile_options."""
        tensors = self._convert(inputs)
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        graph, options = self._read(shapes), self._c_options(self._options, shapes)
        tiling = _c.sized(_c.TileOptions, tile=tile, blend=blend)
        create, destroy = _c.lib.graft_tiles_create, _c.lib.graft_tiles_destroy
        tiles = _made(create, destroy, graph, byref(options), byref(tiling))
        results = dict(
            zip(self.outputs, map(empty_for, _c.ports(_c.lib.graft_tiles_output, tiles)))
        )
        given, made = buffers(list(tensors.values())), buffers(list(results.values()))

        def work(hook: Callable[..., bool]) -> None:
            how = _c.sized(_c.TileRun, progress=_c.TileProgress(hook))
            ports = given, c_size_t(len(given)), made, c_size_t(len(made))
            _c.call(_c.lib.graft_tiles_run, tiles, *ports, byref(how))

        _watched(work, progress)
        return results

    def _copy_state(
        self, executor: Executor, copy: Any, name: str, tensor: Array | None = None
    ) -> Array:
        self._check_names({name: None})
        index = [port.name for port in self.inputs].index(name)
        tensor = empty_for(executor.inputs[index]) if tensor is None else tensor
        memory = c_void_p(tensor.ctypes.data), c_size_t(tensor.nbytes)
        _c.call(copy, executor.handle, c_size_t(index), *memory)
        return tensor

    def state(self, name: str) -> Array:
        """A copy of the state that the next run will get for this input."""
        with self._lock:
            return self._copy_state(self._executor(), _c.lib.graft_state_read, name)

    def reset_state(self) -> None:
        """Sets all state to zeros, and starts random ops from their first numbers again."""
        with self._lock:
            for executor in filter(None, [self._current, *self._kept.values()]):
                _c.call(_c.lib.graft_state_reset, executor.handle)
