// What kernels need of OpenCL C. cuda_prelude.cu defines the same names.

#pragma OPENCL FP_CONTRACT OFF

#define TYPE(own, name) typedef own name; typedef own##4 name##x4;
TYPE(char, i8) TYPE(short, i16) TYPE(int, i32) TYPE(long, i64) TYPE(float, f32)
TYPE(uchar, u8) TYPE(ushort, u16) TYPE(uint, u32) TYPE(ulong, u64)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
TYPE(double, f64)
#endif

#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define RESTRICT restrict
#define LOCAL(type, name, count) __local type name[count] __attribute__((aligned(16)))
// An address is a memory object, and the bytes from its start.
#define BUFFER(type, name) __global char* name##_memory, i64 name##_start
#define OPEN(type, name) ((__global type*)(name##_memory + name##_start))

#define GROUP get_group_id(0)
#define ITEM get_local_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define COMPARE_EXCHANGE atomic_cmpxchg

#define FOUR(type, a, b, c, d) ((type##x4)((type)(a), (type)(b), (type)(c), (type)(d)))
#define load4(from) vload4(0, from)
#define store4(to, four) vstore4(four, 0, to)
#define load4_aligned load4
#define store4_aligned store4

#define bits_of_f32 as_uint
#define bits_of_f64 as_ulong
#define f32_of_bits as_float
#define f64_of_bits as_double

