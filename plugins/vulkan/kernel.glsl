// What every shader includes first: the other side of kernel.h.

layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;

// vulkan_dispatch.constants[index], as in CONSTANT(0, uint, STRIDE, 1);
#define CONSTANT(index, type, name, preset) layout(constant_id = 3 + index) const type name = preset

// Every shader has a block without an instance name that starts so:
//     layout(push_constant) uniform Push { PUSH_HEADER; uint count; };
#define PUSH_HEADER uvec4 first_group

#define GROUP_ID (gl_WorkGroupID + first_group.xyz)
#define GLOBAL_ID (GROUP_ID * gl_WorkGroupSize + gl_LocalInvocationID)
