@tool
extends RefCounted
## Converts between Godot's arrays and images, and the bytes that the library takes. A function that
## fails gives its message as a String.

# graft_pixels
const RGBA8: int = 1
const RGBA16F: int = 5
const R32F: int = 6

const ELEMENT_BYTES: Dictionary[String, int] = {
	"f32": 4, "f16": 2, "i32": 4, "i64": 8, "u8": 1, "i8": 1, "bool": 1
}
const _VECTOR_ARRAYS: Array[int] = [
	TYPE_PACKED_VECTOR2_ARRAY,
	TYPE_PACKED_VECTOR3_ARRAY,
	TYPE_PACKED_VECTOR4_ARRAY,
	TYPE_PACKED_COLOR_ARRAY,
]
const _NUMBERS: Array[int] = [TYPE_BOOL, TYPE_INT, TYPE_FLOAT]


static func to_bytes(value: Variant, dtype: String) -> Variant:
	match typeof(value):
		TYPE_PACKED_BYTE_ARRAY:
			return value.duplicate()
		TYPE_BOOL, TYPE_INT, TYPE_FLOAT:
			value = [value]
		TYPE_ARRAY:
			if not value.all(func(item: Variant) -> bool: return typeof(item) in _NUMBERS):
				return "an Array must hold only numbers"
		TYPE_PACKED_INT32_ARRAY, TYPE_PACKED_INT64_ARRAY:
			pass
		TYPE_PACKED_FLOAT32_ARRAY, TYPE_PACKED_FLOAT64_ARRAY:
			pass
		var type when type in _VECTOR_ARRAYS:
			value = value.to_byte_array().to_float32_array()
		var type:
			return "it takes a packed array, numbers or an Image, not %s" % type_string(type)

	if dtype == "f32" or dtype == "f16":
		var floats: PackedFloat32Array = value if value is PackedFloat32Array else Array(value)
		var bytes: PackedByteArray = floats.to_byte_array()
		return bytes if dtype == "f32" else GraftGraph.new().to_f16(bytes)
	if (dtype == "i32" and value is PackedInt32Array) or (dtype == "i64" and value is PackedInt64Array):
		return value.to_byte_array()
	return _integers_to_bytes(Array(value), dtype)


static func _integers_to_bytes(numbers: Array, dtype: String) -> Variant:
	var limits: Array = {
		"bool": [0, 1], "u8": [0, 255], "i8": [-128, 127], "i32": [-(1 << 31), (1 << 31) - 1]
	}.get(dtype, [])
	for number: Variant in numbers:
		var whole: int = int(number)
		if (number is float and number != whole) or (limits and whole != clampi(whole, limits[0], limits[1])):
			return "%s does not fit the type %s" % [number, dtype]
	match dtype:
		"i64":
			return PackedInt64Array(numbers).to_byte_array()
		"i32":
			return PackedInt32Array(numbers).to_byte_array()
	return PackedByteArray(numbers)


static func from_bytes(bytes: PackedByteArray, dtype: String) -> Variant:
	match dtype:
		"f32":
			return bytes.to_float32_array()
		"f16":
			return GraftGraph.new().to_f32(bytes).to_float32_array()
		"i32":
			return bytes.to_int32_array()
		"i64":
			return bytes.to_int64_array()
	return bytes


## The image's `data`, and the format of its `pixels`. Floats stay floats, with their range.
static func to_frame(image: Image, channels: int) -> Dictionary:
	if image.is_compressed():
		image = image.duplicate()
		image.decompress()
	var format: Image.Format = Image.FORMAT_RGBA8
	var pixels: int = RGBA8
	if channels == 1 and image.get_format() in [Image.FORMAT_RF, Image.FORMAT_RH]:
		format = Image.FORMAT_RF
		pixels = R32F
	elif image.get_format() >= Image.FORMAT_RF and image.get_format() <= Image.FORMAT_RGBE9995:
		format = Image.FORMAT_RGBAH
		pixels = RGBA16F
	if image.get_format() != format:
		image = image.duplicate()
		image.convert(format)
	return {"data": image.get_data(), "pixels": pixels}


## -3 if a port of rank 3 or 4 has its channels first, and -1 if last.
static func channel_axis(port: Dictionary, options: Dictionary) -> int:
	var stated: int = options.get("channel_axis", port.channel_axis)
	if stated:
		return stated
	return -3 if port.shape[-3] in [1, 3, 4] else -1


## The width and height of such a port; -1 where they are free.
static func frame_size(port: Dictionary, options: Dictionary) -> Vector2i:
	var width: int = -1 if channel_axis(port, options) == -3 else -2
	return Vector2i(port.shape[width], port.shape[width - 1])


## Such a port's shape for an image of this size.
static func frame_shape(port: Dictionary, options: Dictionary, size: Vector2i) -> Array:
	var axis: int = channel_axis(port, options)
	var channels: int = 3 if port.shape[axis] < 0 else port.shape[axis]
	var shape: Array = [channels, size.y, size.x] if axis == -3 else [size.y, size.x, channels]
	return shape if port.shape.size() == 3 else [1] + shape
