@tool
class_name GraftModel
extends Resource
## A neural network, as an .onnx file in the project becomes. Run it with a [GraftRunner].

const _WEIGHT_TYPES: Dictionary[String, int] = {"": 0, "f16": 2, "i8": 7}  # graft_dtype

## A graph in Graft's own format. It is read when the model is first used.
@export_storage var json: PackedByteArray
## The graph's safetensors file.
@export_storage var weights: PackedByteArray

var _graph: GraftGraph = GraftGraph.new()
var _ports: Variant  # once the graph is opened: its ports, or why that failed
var _opening: Mutex = Mutex.new()


## Converts a file on disk, such as one in user://. Logs the cause and gives null if it cannot.
static func from_onnx(
	path: String, shapes: Dictionary = {}, outputs: PackedStringArray = [], weight_type: String = ""
) -> GraftModel:
	var listed: Array[Dictionary] = []
	for input: String in shapes:
		listed.append({"input": input, "dims": shapes[input]})
	var files: Variant = "the type of the weights is 'f16' or 'i8', not '%s'" % weight_type
	if weight_type in _WEIGHT_TYPES:
		var file: String = ProjectSettings.globalize_path(path)
		files = GraftGraph.new().convert(file, listed, outputs, _WEIGHT_TYPES[weight_type])
	if files is String:
		push_error("Graft: " + files)
		return null
	var model: GraftModel = GraftModel.new()
	model.resource_name = path.get_file()
	model.json = files.json
	model.weights = files.weights
	return model


## The name, dtype and shape of each input. A free axis has the size -1.
func get_inputs() -> Array:
	return [] if _open() else _ports.inputs.duplicate(true)


func get_output_names() -> PackedStringArray:
	if _open():
		return []
	return _ports.outputs.map(func(port: Dictionary) -> String: return port.name)


# Gives the cause if the graph cannot be loaded, and otherwise "".
func _open() -> String:
	_opening.lock()
	if _ports == null:
		_ports = _graph.open(resource_name if resource_name else "model", json, weights)
	_opening.unlock()
	return _ports if _ports is String else ""
