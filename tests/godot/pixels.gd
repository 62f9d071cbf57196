extends "suite.gd"
## What needs a renderer. With Vulkan the models must run on the device, and otherwise on the CPU.

var backend: String = "vulkan" if "vulkan" in OS.get_cmdline_user_args() else "cpu_simd"


func frames(count: int) -> void:
	for frame: int in count:
		await RenderingServer.frame_post_draw
	await process_frame


func pixels_of(texture: Texture2D) -> PackedByteArray:
	var image: Image = texture.get_image()
	image.convert(Image.FORMAT_RGBA8)
	return image.get_data()


func new_filter(model: GraftModel, source: Texture2D) -> GraftFilter:
	var filter: GraftFilter = GraftFilter.new()
	filter.model = model
	filter.source = source
	root.add_child(filter)
	return filter


func test_the_demo_inks_its_viewport() -> void:
	var main: Node = load("res://main.tscn").instantiate()
	root.add_child(main)
	main.get_node("Help").hide()
	main.crowd.set_physics_process(false)
	await frames(3)
	for wanted: String in [backend, "cpu_simd", backend]:
		# The window shows each frame's result in the next.
		main.crowd._physics_process(0)
		await frames(1)
		var world: Image = main.world.get_texture().get_image()
		main.crowd._physics_process(0)
		await frames(1)
		var shown: PackedByteArray = pixels_of(root.get_texture())
		expect(shown != pixels_of(main.world.get_texture()), "nothing is inked")
		expect_near(shown, inked(world, 2), 1)
		expect_equal(backends_of(main.filter.runner, "conv"), [wanted])
		var key: InputEventKey = InputEventKey.new()
		key.keycode = KEY_B
		key.pressed = true
		root.push_input(key)
	main.free()


func test_a_source_that_changes_size() -> void:
	var filter: GraftFilter = new_filter(upscaler(), null)
	var reference: GraftRunner = GraftRunner.new(upscaler())
	reference.backends = "cpu_ref"
	reference.image_outputs = ["y"]
	for image: Image in [noise(12, 7), noise(5, 9)]:
		filter.source = ImageTexture.create_from_image(image)
		await frames(3)
		expect_equal(Vector2i(filter.texture.get_size()), 2 * image.get_size())
		expect_near(pixels_of(filter.texture), reference.run(image).y.get_data(), 1)
		expect_equal(backends_of(filter.runner, "conv")[0], backend)
	filter.free()


func test_a_viewport_of_linear_light() -> void:
	var viewport: SubViewport = SubViewport.new()
	viewport.size = Vector2i(4, 4)
	viewport.use_hdr_2d = true
	var paint: ColorRect = ColorRect.new()
	paint.size = viewport.size
	paint.color = Color8(200, 100, 50)
	viewport.add_child(paint)
	root.add_child(viewport)
	var filter: GraftFilter = new_filter(load("res://ink.onnx"), viewport.get_texture())
	filter.inputs.strength = 0
	await frames(3)
	expect_near(pixels_of(filter.texture).slice(0, 4), [200, 100, 50, 255], 1)
	filter.free()
	viewport.free()


func test_a_failure_stops_the_filter() -> void:
	var image: Image = noise(8, 8)
	var filter: GraftFilter = new_filter(load("res://ink.onnx"), ImageTexture.create_from_image(image))
	await frames(3)
	expect_error("no value is given")
	expect(not filter.running, "it goes on")
	filter.inputs.strength = 0.5
	filter.running = true
	root.remove_child(filter)
	root.add_child(filter)
	await frames(3)
	expect_near(pixels_of(filter.texture), inked(image, 0.5), 1)
	# It is left running, so that quitting has to take it down.
