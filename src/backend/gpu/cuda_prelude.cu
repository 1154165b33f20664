// What kernels need of CUDA C++. opencl_prelude.cl defines the same names.

template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four {
  T x, y, z, w;
};

#define TYPE(own, name) typedef own name; typedef Four<own> name##x4;
TYPE(signed char, i8) TYPE(short, i16) TYPE(int, i32) TYPE(long, i64) TYPE(float, f32)
TYPE(unsigned char, u8) TYPE(unsigned short, u16) TYPE(unsigned, u32) TYPE(unsigned long, u64)
#define HAS_F64
TYPE(double, f64)

#define KERNEL(size) extern "C" __global__ void __launch_bounds__(size)
#define FUNCTION static __device__ inline
#define GLOBAL
#define RESTRICT __restrict__
#define LOCAL(type, name, count) __shared__ __align__(16) type name[count]
#define BUFFER(type, name) type* name##_memory
#define OPEN(type, name) name##_memory

#define GROUP blockIdx.x
#define ITEM threadIdx.x
#define BARRIER __syncthreads()
#define COMPARE_EXCHANGE atomicCAS

#define FOUR(type, a, b, c, d) (type##x4{(type)(a), (type)(b), (type)(c), (type)(d)})

template <class T>
FUNCTION Four<T> load4_aligned(const T* from) {
  return *reinterpret_cast<const Four<T>*>(from);
}

template <class T>
FUNCTION void store4_aligned(T* to, Four<T> four) {
  *reinterpret_cast<Four<T>*>(to) = four;
}

// A slice or a row of a scan may start anywhere.
template <class T>
FUNCTION bool is_aligned(const T* place) {
  return reinterpret_cast<u64>(place) % alignof(Four<T>) == 0;
}

template <class T>
FUNCTION Four<T> load4(const T* from) {
  return is_aligned(from) ? load4_aligned(from) : Four<T>{from[0], from[1], from[2], from[3]};
}

template <class T>
FUNCTION void store4(T* to, Four<T> four) {
  if (is_aligned(to)) return store4_aligned(to, four);
  to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

#define bits_of_f32 __float_as_uint
#define bits_of_f64(x) ((u64)__double_as_longlong(x))
#define f32_of_bits __uint_as_float
#define f64_of_bits(bits) __longlong_as_double((long long)(bits))

