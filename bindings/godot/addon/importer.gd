@tool
extends EditorImportPlugin
## Converts each .onnx file in the editor, so that a game packs only the result.

const WEIGHT_TYPES: Array[String] = ["", "f16", "i8"]


func _get_importer_name() -> String:
	return "graft.onnx"


func _get_visible_name() -> String:
	return "Graft model"


func _get_recognized_extensions() -> PackedStringArray:
	return ["onnx"]


func _get_save_extension() -> String:
	return "res"


func _get_resource_type() -> String:
	return "Resource"


func _get_preset_count() -> int:
	return 0


func _get_priority() -> float:
	return 1.0


func _get_import_order() -> int:
	return IMPORT_ORDER_DEFAULT


func _get_option_visibility(_path: String, _option: StringName, _options: Dictionary) -> bool:
	return true


func _get_import_options(_path: String, _preset: int) -> Array[Dictionary]:
	return [
		{"name": "shapes", "default_value": {}},
		{"name": "outputs", "default_value": PackedStringArray()},
		{
			"name": "weights",
			"default_value": 0,
			"property_hint": PROPERTY_HINT_ENUM,
			"hint_string": "As stored,f16,i8",
		},
	]


func _import(
	source: String, target: String, options: Dictionary, _variants: Array[String], _files: Array[String]
) -> Error:
	var model: GraftModel = GraftModel.from_onnx(
		source, options.shapes, options.outputs, WEIGHT_TYPES[options.weights]
	)
	return ResourceSaver.save(model, target + ".res") if model else ERR_PARSE_ERROR
