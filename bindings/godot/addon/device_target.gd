extends RefCounted
## The side of a GraftFilter that works on the rendering thread, between two frames. Godot has then
## submitted all of its work, so that Graft's follows it on the same queue.

const _Tensors: GDScript = preload("tensors.gd")

var texture: Texture2DRD = Texture2DRD.new()

var _device: RenderingDevice = RenderingServer.get_rendering_device()
var _runner: GraftRunner  # held so that it is destroyed on this thread
var _size: Vector2i
# Graft writes the first. Godot only ever copies from it, so its layout is known whatever the game
# does with the second.
var _written: RID
var _shown: RID
var _on_show: RID  # after a resize it is still the old one, until there is a new picture


## Calls `done` with the runner and the job, on the main thread, if there is a picture or a failure.
func run(runner: GraftRunner, job: GraftRunner.Job, frame: RID, done: Callable) -> void:
	_runner = runner
	if not job.failure and not _run(job, RenderingServer.texture_get_rd_texture(frame)):
		return
	if done.is_valid():
		done.call_deferred(runner, job)


static func release(target: RefCounted) -> void:
	target._free_unseen()
	target._show(RID())
	target._runner = null


func _run(job: GraftRunner.Job, frame: RID) -> bool:
	var name: String = job.images.keys()[0]
	var output: int = job.outputs.find(true)
	job.options.bindings[job.inputs.size() + output].image = true
	job.options.device = {
		"instance": _handle(RenderingDevice.DRIVER_RESOURCE_TOPMOST_OBJECT),
		"physical_device": _handle(RenderingDevice.DRIVER_RESOURCE_PHYSICAL_DEVICE),
		"device": _handle(RenderingDevice.DRIVER_RESOURCE_LOGICAL_DEVICE),
		"queue": _handle(RenderingDevice.DRIVER_RESOURCE_COMMAND_QUEUE),
		"queue_family": _handle(RenderingDevice.DRIVER_RESOURCE_QUEUE_FAMILY),
	}
	if not _runner._prepare(job):
		return true
	var size: Vector2i = _Tensors.frame_size(_runner._output_ports[output], job.images[name])
	if size != _size:
		return not _resize(job, size)

	for input: Variant in job.inputs:
		if input is Dictionary:
			var drawn: RDTextureFormat = _device.texture_get_format(frame)
			if drawn.width != input.width or drawn.height != input.height:
				return false  # a separate rendering thread has gone on to a frame of another size
			input.image = _handle(RenderingDevice.DRIVER_RESOURCE_TEXTURE, frame)
	var written: int = _handle(RenderingDevice.DRIVER_RESOURCE_TEXTURE, _written)
	job.outputs[output] = {"image": written, "width": size.x, "height": size.y}
	_runner._execute(job)
	if job.failure:
		return true
	_copy_result()
	if _on_show != _shown:
		_show(_shown)
	return true


# Nodes may hear of the change only on the main thread.
func _show(next: RID) -> void:
	texture.set_block_signals(true)
	texture.texture_rd_rid = next
	texture.set_block_signals(false)
	texture.emit_changed.call_deferred()
	_free_textures([_on_show])
	_on_show = next


func _handle(kind: RenderingDevice.DriverResource, rid: RID = RID()) -> int:
	return _device.get_driver_resource(kind, rid, 0)


func _copy_result() -> void:
	var extent: Vector3 = Vector3(_size.x, _size.y, 1)
	_device.texture_copy(_written, _shown, Vector3.ZERO, Vector3.ZERO, extent, 0, 0, 0, 0)


# The new textures get their layouts in the next frame, so Graft may write only after it.
func _resize(job: GraftRunner.Job, size: Vector2i) -> bool:
	var format: RDTextureFormat = RDTextureFormat.new()
	format.format = RenderingDevice.DATA_FORMAT_R8G8B8A8_UNORM
	format.add_shareable_format(RenderingDevice.DATA_FORMAT_R8G8B8A8_UNORM)
	format.add_shareable_format(RenderingDevice.DATA_FORMAT_R8G8B8A8_SRGB)
	format.width = size.x
	format.height = size.y
	format.usage_bits = (
		RenderingDevice.TEXTURE_USAGE_SAMPLING_BIT
		| RenderingDevice.TEXTURE_USAGE_CAN_COPY_FROM_BIT
		| RenderingDevice.TEXTURE_USAGE_CAN_COPY_TO_BIT
	)
	var written: RID = _device.texture_create(format, RDTextureView.new())
	var shown: RID = _device.texture_create(format, RDTextureView.new())
	if not (written.is_valid() and shown.is_valid()):
		_free_textures([written, shown])
		job.failure = "Godot could not make a texture of %d by %d pixels" % [size.x, size.y]
		return false
	_free_unseen()
	_written = written
	_shown = shown
	_size = size
	_device.texture_clear(_written, Color.TRANSPARENT, 0, 1, 0, 1)
	_copy_result()
	return true


func _free_unseen() -> void:
	_free_textures([_written] if _shown == _on_show else [_written, _shown])


func _free_textures(textures: Array) -> void:
	for rid: RID in textures:
		if rid.is_valid():
			_device.free_rid(rid)
