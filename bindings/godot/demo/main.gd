extends Node
## Draws the crowd into a viewport, and shows that through a network that inks its edges.

const Crowd: GDScript = preload("crowd.gd")

@onready var world: SubViewport = $World
@onready var crowd: Crowd = $World/Crowd
@onready var filter: GraftFilter = $Filter


func _ready() -> void:
	filter.source = world.get_texture()
	filter.inputs.strength = 2.0
	get_viewport().size_changed.connect(_fit)
	_fit()
	crowd.resize(120)


func _fit() -> void:
	world.size = get_viewport().get_visible_rect().size
	crowd.target = world.size / 2.0


func _unhandled_input(event: InputEvent) -> void:
	if event is InputEventMouseMotion:
		crowd.target = event.position
	elif event is InputEventKey and event.pressed:
		match event.keycode:
			KEY_UP:
				crowd.resize(crowd.positions.size() + 10)
			KEY_DOWN:
				crowd.resize(crowd.positions.size() - 10)
			KEY_SPACE:
				filter.inputs.strength = 2.0 - filter.inputs.strength
			KEY_B:
				filter.runner.backends = "" if filter.runner.backends else "cpu_simd,cpu_ref"
