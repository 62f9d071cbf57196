extends "suite.gd"
## What needs no renderer. Expected values are worked out here, without Graft.

const SEEN: PackedFloat32Array = [0.1, 0.2, 0.3, -0.4, -0.5, 0.25, 0, 0.1, 1, -1, 0.5, 0.5]


func next_velocity(seen: Vector4, velocity: Vector2) -> Vector2:
	var wish: Vector2 = Vector2(tanh(2 * (seen.x + seen.z)), tanh(2 * (seen.y + seen.w)))
	return 0.9 * velocity + 0.1 * wish + 0.03 * Vector2(-wish.y, wish.x)


## The policy's steps for the first rows of SEEN, after each has run so many times.
func steps_after(runs: Array[int]) -> PackedFloat32Array:
	var steps: PackedFloat32Array
	for row: int in runs.size():
		var velocity: Vector2
		for run: int in runs[row]:
			velocity = next_velocity(SEEN.to_byte_array().to_vector4_array()[row], velocity)
		steps.append_array([4 * velocity.x, 4 * velocity.y])
	return steps


func policy(most_rows: int = 0) -> GraftRunner:
	var runner: GraftRunner = GraftRunner.new(load("res://policy.onnx"))
	runner.state = {"velocity": "next_velocity"}
	runner.most_rows = most_rows
	return runner


func test_the_demo_steers_its_crowd() -> void:
	var main: Node = load("res://main.tscn").instantiate()
	root.add_child(main)
	var crowd: Node2D = main.crowd
	var velocities: PackedVector2Array
	for count: int in [120, 120, 300, 7, 0, 50, 50]:
		crowd.resize(count)
		velocities.resize(count)
		var seen: PackedVector4Array = crowd.observe()
		var wanted: PackedVector2Array = crowd.positions.duplicate()
		for row: int in count:
			velocities[row] = next_velocity(seen[row], velocities[row])
			wanted[row] += 4 * velocities[row]
		crowd._physics_process(0)
		expect_near(crowd.positions.to_byte_array().to_float32_array(), wanted.to_byte_array().to_float32_array(), 1e-3)
	main.free()


func test_state_survives_a_swap() -> void:
	for most_rows: int in [0, 5]:
		var runner: GraftRunner = policy(most_rows)
		expect_near(runner.run(SEEN).step, steps_after([1, 1, 1]))
		expect_equal(backends_of(runner, "matmul"), ["cpu_simd", "cpu_simd"])
		runner.backends = "cpu_ref"
		runner.deny = "cpu_ref:matmul"
		expect_equal(runner.run(SEEN), {})
		expect_error("matmul")
		runner.deny = ""
		expect_near(runner.run(SEEN).step, steps_after([2, 2, 2]))
		expect_equal(backends_of(runner, "matmul"), ["cpu_ref", "cpu_ref"])
		expect_equal(runner.output_shapes, {"step": PackedInt64Array([3, 2])})

		var saved: PackedFloat32Array = runner.get_state("velocity")
		runner.reset_state()
		expect_near(runner.run(SEEN).step, steps_after([1, 1, 1]))
		runner.set_state("velocity", saved)
		expect_near(runner.run(SEEN).step, steps_after([3, 3, 3]))
		runner.set_state("velocity", [1])
		expect_error("state")


func test_each_row_keeps_its_state() -> void:
	var runner: GraftRunner = policy(3)
	runner.run(SEEN)
	runner.run(SEEN.slice(0, 4))
	runner.reset_row(1)
	runner.most_rows = 8
	expect_near(runner.run(SEEN).step, steps_after([3, 1, 2]))
	runner.copy_row(0, 7)
	runner.reset_row(0)
	runner.copy_row(7, 0)
	expect_near(runner.run(SEEN).step, steps_after([4, 2, 3]))
	runner.reset_row(8)
	expect_error("no row 8")
	runner.most_rows = 2
	runner.run(SEEN)
	expect_error("it has 3 rows, and most_rows is 2")


func test_the_background() -> void:
	var runner: GraftRunner = policy()
	var seen: PackedFloat32Array = SEEN.duplicate()
	runner.run_async(seen)
	seen.fill(0)
	expect_equal(runner.run(SEEN), {})
	expect_error("under way")
	expect_near((await runner.finished).step, steps_after([1, 1, 1]))
	expect_near((await runner.run_async(SEEN)).step, steps_after([2, 2, 2]))
	expect_equal(await runner.run_async([1]), {})
	expect_error("do not fill")

	var finished: Signal = runner.run_async(SEEN)
	var left: WeakRef = weakref(runner)
	runner = null
	expect_near((await finished).step, steps_after([3, 3, 3]))
	await process_frame
	await process_frame
	expect(left.get_ref() == null, "the runner leaks")


func test_types_and_shapes() -> void:
	var runner: GraftRunner = GraftRunner.new(load("res://types.onnx"))
	var inputs: Dictionary = {
		ids = PackedInt32Array([2, 0]), halves = Vector2.ONE, mask = [true, false, true], grid = range(6)
	}
	runner.run(inputs)
	expect_error("not Vector2")
	inputs.halves = PackedFloat64Array([0.25, -3])
	runner.run(inputs)
	expect_error("several free axes")
	runner.shapes = {"grid": [-1, 3]}
	var outputs: Dictionary = runner.run(inputs)
	expect_equal(outputs.picked, PackedFloat32Array([30, 10]))
	expect_equal(outputs.doubled, PackedFloat32Array([0.5, -6]))
	expect_equal(outputs.found, PackedInt64Array([0, 2]))
	expect_equal(outputs.turned, PackedFloat32Array([0, 3, 1, 4, 2, 5]))
	expect_equal(runner.output_shapes.turned, PackedInt64Array([3, 2]))
	expect_equal(runner.run(inputs.merged({mask = [0, 0, 0]}, true)).found, PackedInt64Array())
	for bad: Array in [[{ids = [3]}, "range"], [{ids = [0.5]}, "does not fit"], [{mask = [2, 0, 0]}, "does not fit"],
			[{idz = [0]}, "no input 'idz'"], [{ids = null}, "no value"], [{ids = ["0"]}, "only numbers"]]:
		expect_equal(runner.run(inputs.merged(bad[0], true)), {})
		expect(bad[1] in runner.error, runner.error)
		expect_error(bad[1])


func test_import_options_and_external_data() -> void:
	var model: GraftModel = load("res://external.onnx")
	expect_equal(model.get_inputs()[0].shape, [-1, 2])
	expect_equal(model.get_output_names(), PackedStringArray(["y"]))
	expect_equal(GraftRunner.new(model).run([1, 0, 1, 1]), {"y": PackedFloat32Array([1, 2, 4, 6])})


func test_images() -> void:
	var runner: GraftRunner = GraftRunner.new(load("res://ink.onnx"))
	runner.image_outputs = ["y"]
	for format: Image.Format in [Image.FORMAT_RGBA8, Image.FORMAT_RGB8, Image.FORMAT_RGBF]:
		var image: Image = noise(format, 3)
		image.convert(format)
		image.generate_mipmaps()
		var result: Image = runner.run({"x": image, "strength": 0.25}).y
		expect_equal(image.get_format(), format)
		expect_equal(result.get_size(), image.get_size())
		expect_near(result.get_data(), inked(image, 0.25), 1)

	runner.image_outputs = []
	runner.pixels = {"x": {"white": 2, "mean": [1, 0, 0], "deviation": [1, 4, 1]}}
	var yellow: Image = Image.create_from_data(1, 1, false, Image.FORMAT_RGB8, [255, 255, 0])
	expect_near(runner.run({"x": yellow, "strength": 0}).y, [1, 0.5, 0])
	runner.run({"x": Image.new(), "strength": 0})
	expect_error("empty")


func test_bad_models() -> void:
	var file: FileAccess = FileAccess.open("user://é.onnx", FileAccess.WRITE)
	file.store_string("not a model")
	file.close()
	expect(GraftModel.from_onnx("user://é.onnx") == null, "text was taken for a model")
	expect_error("é.onnx")
	GraftRunner.new(GraftModel.new()).run([1])
	expect_error("empty")
	GraftRunner.new().run([1])
	expect_error("no model")
	policy().explain()
	expect_error("once first")


# It comes last. run.sh checks that the engine then ends cleanly.
func test_quitting_during_a_run() -> void:
	var runner: GraftRunner = GraftRunner.new(load("res://ink.onnx"))
	runner.run_async({"x": Image.create_empty(900, 900, false, Image.FORMAT_RGBA8), "strength": 1})
	expect(runner.busy, "it is not running")
