#version 450
// An orange ball that crosses a blue chequered floor.
layout(push_constant) uniform Push { int frame, width, height; };
layout(location = 0) out vec4 colour;

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    ivec2 from_ball = pixel - ivec2(frame % width, height / 2);
    int radius = height / 3;
    if (from_ball.x * from_ball.x + from_ball.y * from_ball.y < radius * radius)
        colour = vec4(1, 0.6, 0.2, 1);
    else
        colour = ((pixel.x ^ pixel.y) & 8) == 0 ? vec4(0.2, 0.4, 0.8, 1) : vec4(0, 0.2, 0.4, 1);
}
