extends SceneTree
## Runs each method whose name begins with test_. Any error or warning in Godot's log fails it,
## unless the test claims that message with expect_error.

var _log: Log = Log.new()


class Log:
	extends Logger
	var messages: Array[String]

	func _log_error(
		_function: String, _file: String, _line: int, code: String, rationale: String,
		_notify: bool, _type: int, _traces: Array[ScriptBacktrace]
	) -> void:
		messages.append(code + rationale)


func _initialize() -> void:
	await process_frame
	OS.add_logger(_log)
	var failed: int = 0
	for method: Dictionary in get_method_list():
		if method.name.begins_with("test_"):
			await call(method.name)
			print("FAIL: " if _log.messages else "ok: ", method.name, " ", "; ".join(_log.messages))
			failed += _log.messages.size()
			_log.messages.clear()
	OS.remove_logger(_log)
	print("finished with %d failures" % failed)
	quit(mini(failed, 1))


func expect(holds: bool, what: String) -> void:
	if not holds:
		push_error(what)


func expect_equal(got: Variant, wanted: Variant) -> void:
	expect(typeof(got) == typeof(wanted) and got == wanted, "got %s, not %s" % [got, wanted])


func expect_near(got: Variant, wanted: Variant, bound: float = 1e-5) -> void:
	expect_equal(got.size(), wanted.size())
	for i: int in got.size():
		if not absf(got[i] - wanted[i]) <= bound:
			push_error("element %d is %s, not %s" % [i, got[i], wanted[i]])
			return


func expect_error(part: String) -> void:
	if _log.messages and part in _log.messages.back():
		_log.messages.pop_back()
	else:
		push_error("the log lacks: " + part)


func noise(width: int, height: int) -> Image:
	seed(width)
	var image: Image = Image.create_empty(width, height, false, Image.FORMAT_RGBA8)
	for y: int in height:
		for x: int in width:
			image.set_pixel(x, y, Color(randf(), randf(), randf()))
	return image


## What ink.onnx should give, as RGBA8.
func inked(image: Image, strength: float) -> PackedByteArray:
	var result: PackedByteArray
	for y: int in image.get_height():
		for x: int in image.get_width():
			var colour: Color = image.get_pixel(x, y)
			var edges: Color = colour * -4
			for next: Vector2i in [Vector2i(x - 1, y), Vector2i(x + 1, y), Vector2i(x, y - 1), Vector2i(x, y + 1)]:
				if Rect2i(Vector2i.ZERO, image.get_size()).has_point(next):
					edges += image.get_pixelv(next)
			for c: int in 3:
				result.append(roundi(255 * colour[c] * clampf(1 - absf(edges[c]) * strength, 0, 1)))
			result.append(255)
	return result


## The bundled upscaler, which is a graph in Graft's own format.
func upscaler() -> GraftModel:
	var model: GraftModel = GraftModel.new()
	model.json = FileAccess.get_file_as_bytes("res://upscale.json")
	model.weights = FileAccess.get_file_as_bytes("res://upscale.safetensors")
	return model


func backends_of(runner: GraftRunner, op: String) -> Array:
	var nodes: Array = runner.explain().filter(func(node: Dictionary) -> bool: return op in node.op)
	return nodes.map(func(node: Dictionary) -> String: return node.backend)
