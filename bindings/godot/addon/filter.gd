class_name GraftFilter
extends TextureRect
## Shows [member source] as a model changes it, one frame later. The result is this node's texture.
##
## With the Vulkan driver the model runs on Godot's own device, and no pixel crosses to the CPU. With
## any other, each frame is read back.

const _Tensors: GDScript = preload("tensors.gd")
const _DeviceTarget: GDScript = preload("device_target.gd")
const _COPY_SHADER: String = """
shader_type canvas_item;
render_mode blend_disabled, unshaded;
uniform bool is_linear;
void fragment() {
	if (is_linear) {
		vec3 curve = 1.055 * pow(max(COLOR.rgb, 0.0), vec3(1.0 / 2.4)) - 0.055;
		COLOR.rgb = mix(COLOR.rgb * 12.92, curve, step(0.0031308, COLOR.rgb));
	}
}
"""

## Its first input that is neither state nor in [member inputs] takes the picture, and its first
## output that is not state is shown.
@export var model: GraftModel:
	set(value):
		model = value
		runner = GraftRunner.new(model)
## Any texture, such as that of a [SubViewport]. It is stretched to suit a model of fixed size.
@export var source: Texture2D
## A failure is logged and turns this off. The last picture stays.
@export var running: bool = true

## Values for the model's other inputs, such as a strength or the time.
var inputs: Dictionary
## Holds the settings, such as the backends. Setting [member model] makes a new one.
var runner: GraftRunner = GraftRunner.new()

# Vulkan cannot tell an image's layout. So the source is drawn into a viewport that nothing else uses,
# which each frame leaves as a colour attachment. Having no parent, it is drawn after the scene's.
var _viewport: RID
var _frame: RID  # its texture
var _canvas: RID
var _item: RID
var _copy: ShaderMaterial = ShaderMaterial.new()
var _size: Vector2i  # of what the viewport draws in this frame; zero for nothing
var _ports: Dictionary  # the names of the input and the output
var _target: _DeviceTarget  # null without Vulkan
var _read_back: ImageTexture = ImageTexture.new()


func _init() -> void:
	_copy.shader = Shader.new()
	_copy.shader.code = _COPY_SHADER


func _notification(what: int) -> void:
	if what == NOTIFICATION_ENTER_TREE:
		_start()
	elif what == NOTIFICATION_EXIT_TREE:
		_stop()
	elif what == NOTIFICATION_PREDELETE and _target:
		texture = null
		RenderingServer.call_on_render_thread(_DeviceTarget.release.bind(_target))


func _start() -> void:
	_viewport = RenderingServer.viewport_create()
	_frame = RenderingServer.viewport_get_texture(_viewport)
	_canvas = RenderingServer.canvas_create()
	_item = RenderingServer.canvas_item_create()
	RenderingServer.viewport_set_disable_3d(_viewport, true)
	RenderingServer.viewport_set_transparent_background(_viewport, true)
	RenderingServer.viewport_set_update_mode(_viewport, RenderingServer.VIEWPORT_UPDATE_DISABLED)
	RenderingServer.viewport_attach_canvas(_viewport, _canvas)
	RenderingServer.viewport_set_active(_viewport, true)
	RenderingServer.canvas_item_set_parent(_item, _canvas)
	RenderingServer.canvas_item_set_material(_item, _copy.get_rid())
	RenderingServer.frame_pre_draw.connect(_before_frame)
	RenderingServer.frame_post_draw.connect(_after_frame)
	if not _target and RenderingServer.get_rendering_device():
		if RenderingServer.get_current_rendering_driver_name() == "vulkan":
			_target = _DeviceTarget.new()


func _stop() -> void:
	RenderingServer.frame_pre_draw.disconnect(_before_frame)
	RenderingServer.frame_post_draw.disconnect(_after_frame)
	for rid: RID in [_item, _canvas, _viewport]:
		RenderingServer.free_rid(rid)
	_size = Vector2i.ZERO


func _before_frame() -> void:
	_size = Vector2i.ZERO
	if not (running and model and source and source.get_width() and source.get_height()):
		return
	running = runner._is_ready() and _choose_ports()
	if not running:
		return
	var fixed: Vector2i = _Tensors.frame_size(_ports.input, runner.pixels.get(_ports.input.name, {}))
	_size.x = fixed.x if fixed.x > 0 else source.get_width()
	_size.y = fixed.y if fixed.y > 0 else source.get_height()
	var viewport: RID = source.get_rid() if source is ViewportTexture else RID()
	RenderingServer.call_on_render_thread(_choose_encoding.bind(_copy.get_rid(), viewport))
	RenderingServer.viewport_set_size(_viewport, _size.x, _size.y)
	RenderingServer.viewport_set_update_mode(_viewport, RenderingServer.VIEWPORT_UPDATE_ONCE)
	RenderingServer.canvas_item_clear(_item)
	source.draw_rect(_item, Rect2(Vector2.ZERO, _size), false)


# A viewport with use_hdr_2d holds linear light, while networks expect sRGB-encoded colours.
static func _choose_encoding(copy: RID, viewport: RID) -> void:
	var format: int = RenderingServer.texture_get_format(viewport) if viewport.is_valid() else -1
	RenderingServer.material_set_param(copy, "is_linear", format >= Image.FORMAT_RF)


func _choose_ports() -> bool:
	var free: Array = model._ports.inputs.filter(
		func(port: Dictionary) -> bool: return port.name not in inputs and port.name not in runner.state
	)
	var shown: Array = model._ports.outputs.filter(
		func(port: Dictionary) -> bool: return port.name not in runner.state.values()
	)
	if not free or not shown or free[0].shape.size() not in [3, 4]:
		return runner._fail("a GraftFilter needs a model that takes an image and gives one")
	_ports = {"input": free[0], "output": shown[0].name}
	runner.image_outputs = [_ports.output]
	return true


func _after_frame() -> void:
	if _size == Vector2i.ZERO:
		return
	if _target:
		var image: GraftRunner.DeviceImage = GraftRunner.DeviceImage.new()
		image.size = _size
		var job: GraftRunner.Job = runner._plan(inputs.merged({_ports.input.name: image}))
		RenderingServer.call_on_render_thread(_target.run.bind(runner, job, _frame, _show_target))
		return
	var picture: Image = RenderingServer.texture_2d_get(_frame)
	var outputs: Dictionary = runner.run(inputs.merged({_ports.input.name: picture}))
	running = not outputs.is_empty()
	if not running:
		return
	var result: Image = outputs[_ports.output]
	if Vector2i(_read_back.get_size()) == result.get_size():
		_read_back.update(result)
	else:
		_read_back.set_image(result)
	texture = _read_back


func _show_target(from: GraftRunner, job: GraftRunner.Job) -> void:
	if not running or from != runner:
		return
	runner._conclude(job)
	if job.failure:
		running = false
	else:
		texture = _target.texture
