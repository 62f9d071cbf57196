extends Node2D
## Characters that one policy steers, with a row for each. Its state is their velocities.

const MOST: int = 300

@export var policy: GraftModel

var target: Vector2
var positions: PackedVector2Array

@onready var runner: GraftRunner = GraftRunner.new(policy)


func _ready() -> void:
	runner.most_rows = MOST
	runner.state = {"velocity": "next_velocity"}


func resize(count: int) -> void:
	count = clampi(count, 0, MOST)
	for row: int in range(positions.size(), count):
		positions.append(target + Vector2.from_angle(row * 2.4) * (20 + row))
		runner.reset_row(row)
	positions.resize(count)


## Each character sees the target, and a place of its own around it, in hundreds of pixels.
func observe() -> PackedVector4Array:
	var seen: PackedVector4Array
	for row: int in positions.size():
		var to_target: Vector2 = (target - positions[row]) / 100
		var place: Vector2 = Vector2.from_angle(row * 2.4) * sqrt(row) / 10
		seen.append(Vector4(to_target.x, to_target.y, place.x, place.y))
	return seen


func _physics_process(_delta: float) -> void:
	var steps: PackedFloat32Array = runner.run(observe()).step
	for row: int in positions.size():
		positions[row] += Vector2(steps[2 * row], steps[2 * row + 1])
	queue_redraw()


func _draw() -> void:
	draw_rect(get_viewport_rect(), Color.ANTIQUE_WHITE)
	for row: int in positions.size():
		draw_circle(positions[row], 6, Color.from_hsv(row * 0.013, 0.6, 0.9))
