@tool
class_name GraftRunner
extends RefCounted
## Runs a [GraftModel], and keeps its state. Settings may change between any two runs.
##
## A call that fails logs the cause, keeps it in [member error], and gives an empty result.

## Ends each [method run_async], on the main thread. [param outputs] is empty if the run failed.
signal finished(outputs: Dictionary)

enum Precision { GRAPH, F16 }

const _Tensors: GDScript = preload("tensors.gd")
const _PIXEL_OPTIONS: Array[String] = ["black", "white", "mean", "deviation", "channel_axis"]

## The order of backends, such as "vulkan,cpu_simd,cpu_ref". Empty gives the default.
var backends: String
## Rules that keep nodes from backends, such as "vulkan:conv".
var deny: String
var precision: Precision = Precision.GRAPH
## The most threads that a run uses; 0 means one for each CPU.
var threads: int
var random_seed: int
## For each input that is state, the output that becomes it in the next run.
var state: Dictionary
## Above 0, the number of rows may change freely up to this, and each row keeps its own state.
var most_rows: int
## Shapes for inputs with several free axes. One size may be -1, to follow the array's length.
var shapes: Dictionary
## The outputs that are given as an [Image].
var image_outputs: PackedStringArray
## For a port that takes or gives an image: its black, white, mean, deviation and channel_axis.
var pixels: Dictionary

## The shape of each output of the last run.
var output_shapes: Dictionary
## Why the last call failed; empty if it did not.
var error: String
## Whether a [method run_async] is under way. Other calls fail until it has finished.
var busy: bool

var _model: GraftModel
var _executor: GraftExecutor = GraftExecutor.new()
var _options: Dictionary  # those that the executor was prepared with
var _output_ports: Array
var _task: int
var _using: Mutex = Mutex.new()  # a GraftFilter runs on the rendering thread


# All that one run needs, copied so that another thread can do it.
class Job:
	var options: Dictionary
	var inputs: Array
	var outputs: Array
	var rows: int = -1
	var images: Dictionary  # the pixel options of each output that is an Image
	var failure: String
	var results: Dictionary
	var shapes: Dictionary


# Stands for an Image that lies on Godot's Vulkan device.
class DeviceImage:
	var handle: int
	var size: Vector2i

	func describe() -> Dictionary:
		return {"image": handle, "width": size.x, "height": size.y}


func _init(model: GraftModel = null) -> void:
	_model = model


## Takes a value for each input by name, or a bare one if there is only one, and gives each output.
func run(inputs: Variant) -> Dictionary:
	if not _is_ready():
		return {}
	var job: Job = _plan(inputs)
	_execute(job)
	return _conclude(job)


## As [method run], on Godot's worker threads. Call it on the main thread, which copies the
## inputs. Await the result, or connect to [signal finished].
func run_async(inputs: Variant) -> Signal:
	if busy:
		_is_ready()
		return finished
	var job: Job = _plan(inputs)
	busy = true
	_task = WorkerThreadPool.add_task(_work.bind(job, self), false, "Graft")
	Engine.get_main_loop().root.tree_exiting.connect(_join)
	return finished


## The name, op, backend and refusals of each node, as the last run placed it.
func explain() -> Array:
	var nodes: Variant = _call_prepared("explain", [])
	return nodes if nodes else []


## The state of an input as a packed array, or null.
func get_state(input: String) -> Variant:
	var index: int = _state_index(input)
	var port: Variant = _call_prepared("read_state", [index]) if index >= 0 else null
	return _Tensors.from_bytes(port.data, port.dtype) if port else null


func set_state(input: String, values: Variant) -> void:
	var index: int = _state_index(input)
	if index < 0:
		return
	var bytes: Variant = _Tensors.to_bytes(values, _model._ports.inputs[index].dtype)
	if bytes is String:
		_fail("input '%s': %s" % [input, bytes])
	else:
		_call_prepared("write_state", [index, bytes])


func reset_state() -> void:
	if _is_ready():
		_call("reset_state", [])


## With [member most_rows]: clears one row's state, as for a new character.
func reset_row(row: int) -> void:
	if _is_row(row):
		_call("copy_row", [-1, row])


## With [member most_rows]: copies one row's state, as when the last character fills a gap.
func copy_row(from: int, to: int) -> void:
	if _is_row(from) and _is_row(to):
		_call("copy_row", [from, to])


func _fail(message: String) -> bool:
	error = message
	push_error("Graft: " + message)
	return false


func _model_failure() -> String:
	return _model._open() if _model else "the runner has no model"


func _is_ready() -> bool:
	error = ""
	var failure: String = "a run is under way: await `finished`" if busy else _model_failure()
	return _fail(failure) if failure else true


func _is_row(row: int) -> bool:
	if row < 0 or row >= most_rows:
		return _fail("there is no row %d, since most_rows is %d" % [row, most_rows])
	return _is_ready()


func _state_index(input: String) -> int:
	if not _is_ready():
		return -1
	var index: int = _names(_model._ports.inputs).find(input) if input in state else -1
	if index < 0:
		_fail("'%s' is not an input that is state" % input)
	return index


func _call(method: String, arguments: Array) -> Variant:
	_using.lock()
	var result: Variant = _executor.callv(method, arguments)
	_using.unlock()
	if result is String:
		_fail(result)
		return null
	return result


func _call_prepared(method: String, arguments: Array) -> Variant:
	if _is_ready() and (_options or _fail("run the model once first, to give it its shapes")):
		return _call(method, arguments)
	return null


static func _names(ports: Array) -> Array:
	return ports.map(func(port: Dictionary) -> String: return port.name)


static func _unknown(given: Variant, known: Array, kind: String) -> String:
	for name: Variant in given:
		if str(name) not in known:
			return "the model has no %s '%s'; it has %s" % [kind, name, ", ".join(known)]
	return ""


func _plan(inputs: Variant) -> Job:
	var job: Job = Job.new()
	job.failure = _model_failure()
	if not job.failure:
		job.failure = _fill(job, inputs)
	return job


func _fill(job: Job, inputs: Variant) -> String:
	var input_names: Array = _names(_model._ports.inputs)
	var output_names: Array = _names(_model._ports.outputs)
	if inputs is not Dictionary:
		var needed: Array = input_names.filter(func(name: String) -> bool: return name not in state)
		if needed.size() != 1:
			return "give the inputs by name: " + ", ".join(needed)
		inputs = {needed[0]: inputs}
	for failure: String in [
		_unknown(inputs.keys() + state.keys() + shapes.keys(), input_names, "input"),
		_unknown(Array(image_outputs) + state.values(), output_names, "output"),
		_unknown(pixels, input_names + output_names, "port"),
		"most_rows and threads cannot be negative" if mini(most_rows, threads) < 0 else "",
	]:
		if failure:
			return failure
	for options: Dictionary in pixels.values():
		for key: String in options:
			if key not in _PIXEL_OPTIONS:
				return "pixels has no option '%s'; it has %s" % [key, ", ".join(_PIXEL_OPTIONS)]

	var bindings: Array[Dictionary] = []
	for port: Dictionary in _model._ports.inputs:
		var binding: Dictionary = {"name": port.name}
		var failure: String = _bind_input(job, binding, port, inputs.get(port.name))
		if failure:
			return "input '%s': %s" % [port.name, failure]
		bindings.append(binding)
	for name: String in output_names:
		var binding: Dictionary = {"name": name, "output": true}
		if name in image_outputs:
			job.images[name] = pixels.get(name, {}).duplicate(true)
			binding.merge(job.images[name].merged({"pixels": _Tensors.RGBA8}))
		bindings.append(binding)
		job.outputs.append(name not in state.values())
	if most_rows and job.rows < 0:
		return "most_rows needs an input with a free axis: give one a size of -1 in the Import dock"
	job.options = {
		"bindings": bindings,
		"backends": backends,
		"deny": deny,
		"precision": precision,
		"threads": threads,
		"seed": random_seed,
		"most_rows": most_rows,
	}
	return ""


func _bind_input(job: Job, binding: Dictionary, port: Dictionary, value: Variant) -> String:
	var shape: Array = Array(shapes.get(port.name, port.shape)).duplicate()
	if port.name in state:
		binding.state = state[port.name]
		if most_rows and -1 in shape:
			shape[shape.find(-1)] = most_rows
		if -1 not in shape:  # otherwise the other inputs give its free axes
			binding.shape = shape
		job.inputs.append(null)
		return "" if value == null else "it is state, so give it to set_state"
	if value == null:
		return "no value is given"
	if value is Texture2D:
		value = value.get_image()
	if value is Image or value is DeviceImage:
		return _bind_image(job, binding, port.merged({"shape": shape}, true), value)
	var bytes: Variant = _Tensors.to_bytes(value, port.dtype)
	if bytes is String:
		return bytes
	job.inputs.append(bytes)
	binding.shape = shape
	return _follow_length(job, shape, bytes.size(), _Tensors.ELEMENT_BYTES[port.dtype])


# Gives the shape's free axis the size that the array's length implies.
func _follow_length(job: Job, shape: Array, bytes: int, element_bytes: int) -> String:
	if shape.count(-1) > 1:
		return "its shape %s has several free axes, so give it in `shapes`" % [shape]
	var fixed_bytes: int = element_bytes
	for size: int in shape:
		fixed_bytes *= absi(size)
	var free: int = shape.find(-1)
	@warning_ignore("integer_division")
	var size: int = bytes / fixed_bytes if free >= 0 and fixed_bytes else 1
	if size * fixed_bytes != bytes:
		return "%s values do not fill its shape %s" % [String.num(float(bytes) / element_bytes), shape]
	if free < 0:
		return ""
	shape[free] = most_rows if most_rows else size
	if most_rows and size > most_rows:
		return "it has %d rows, and most_rows is %d" % [size, most_rows]
	if most_rows and job.rows >= 0 and size != job.rows:
		return "it has %d rows, and an earlier input %d" % [size, job.rows]
	job.rows = size
	return ""


func _bind_image(job: Job, binding: Dictionary, port: Dictionary, image: Object) -> String:
	if port.shape.size() not in [3, 4]:
		return "its shape %s is not that of an image" % [port.shape]
	binding.merge(pixels.get(port.name, {}).duplicate(true))
	if image is DeviceImage:
		binding.merge({"pixels": _Tensors.RGBA8, "image": true})
		binding.shape = _Tensors.frame_shape(port, binding, image.size)
		job.inputs.append(image.describe())
		return ""
	if image.is_empty():
		return "the image is empty"
	binding.shape = _Tensors.frame_shape(port, binding, image.get_size())
	var frame: Dictionary = _Tensors.to_frame(image, binding.shape[_Tensors.channel_axis(port, binding)])
	binding.pixels = frame.pixels
	job.inputs.append(frame.data)
	return ""


# Makes the executor suit the job. Like _execute, it may be called on any thread.
func _prepare(job: Job) -> bool:
	_using.lock()
	if not job.failure and job.options != _options:
		var ports: Variant = _executor.prepare(_model._graph, job.options)
		if ports is String:
			job.failure = ports
		else:
			_output_ports = ports
			_options = job.options
	_using.unlock()
	return not job.failure


func _execute(job: Job) -> void:
	_using.lock()
	var ports: Variant = _executor.run(job.inputs, job.outputs, job.rows) if _prepare(job) else job.failure
	_using.unlock()
	if ports is String:
		job.failure = ports
		return
	for port: Dictionary in ports:
		job.shapes[port.name] = PackedInt64Array(port.shape)
		if port.name in job.images:
			var size: Vector2i = _Tensors.frame_size(port, job.images[port.name])
			job.results[port.name] = Image.create_from_data(
				size.x, size.y, false, Image.FORMAT_RGBA8, port.data
			)
		else:
			job.results[port.name] = _Tensors.from_bytes(port.data, port.dtype)


func _conclude(job: Job) -> Dictionary:
	error = ""
	output_shapes = job.shapes
	if job.failure:
		_fail(job.failure)
	return job.results


# `runner` is this one. As an argument it stays alive though the game lets go of it.
func _work(job: Job, runner: GraftRunner) -> void:
	_execute(job)
	_finish.call_deferred(job, runner)


func _finish(job: Job, _runner: GraftRunner) -> void:
	if busy:
		_join()
		finished.emit(_conclude(job))


# Also called when the game quits, since no run may outlast the library.
func _join() -> void:
	Engine.get_main_loop().root.tree_exiting.disconnect(_join)
	WorkerThreadPool.wait_for_task_completion(_task)
	busy = false
