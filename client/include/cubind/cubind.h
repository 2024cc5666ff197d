/* The C interface of libcubind, for C programs and for other languages' bindings.
 *
 * Every type but cubind_launch is an opaque handle whose fields are selected by enum values, so a
 * program keeps working with any later library. A field that the library does not know is refused
 * when it is set, and reads as empty. client.h, request.h and loader.h say what each field means.
 *
 * A function that can fail returns an error, which the caller frees, or NULL for success. Each
 * `_free` function accepts NULL. Arguments are copied. Any thread may use a const handle, also at
 * the same time as others. */
#ifndef CUBIND_CUBIND_H_
#define CUBIND_CUBIND_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "cubind/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cubind_error cubind_error;
typedef struct cubind_options cubind_options;
typedef struct cubind_client cubind_client;
typedef struct cubind_request cubind_request;
typedef struct cubind_pending cubind_pending;
typedef struct cubind_result cubind_result;
typedef struct cubind_resources cubind_resources;
typedef struct cubind_origin cubind_origin;
typedef struct cubind_module cubind_module;
typedef struct cubind_kernel cubind_kernel;

/* Such as `0.1.0`. */
CUBIND_EXPORT const char* cubind_version(void);

/* Errors. */

enum {
  CUBIND_ERROR_COMPILE_ERROR = 1,
  CUBIND_ERROR_INVALID_REQUEST = 2,
  CUBIND_ERROR_UNSUPPORTED_ARCH = 3,
  CUBIND_ERROR_DRIVER_TOO_OLD = 4,
  CUBIND_ERROR_LIMIT_EXCEEDED = 5,
  CUBIND_ERROR_UNAVAILABLE = 6,
  CUBIND_ERROR_UNAUTHORIZED = 7,
  CUBIND_ERROR_OVERLOADED = 8,
  CUBIND_ERROR_TIMEOUT = 9,
  CUBIND_ERROR_OUT_OF_MEMORY = 10,
  CUBIND_ERROR_COMPILER_CRASHED = 11,
  CUBIND_ERROR_CANCELLED = 12,
  CUBIND_ERROR_NOT_CACHED = 13
};

CUBIND_EXPORT int cubind_error_kind(const cubind_error* error);
CUBIND_EXPORT const char* cubind_error_message(const cubind_error* error);
CUBIND_EXPORT int cubind_error_retryable(const cubind_error* error);
CUBIND_EXPORT void cubind_error_free(cubind_error* error);

/* Clients. */

enum {
  CUBIND_OPTIONS_ADDRESS = 100,    /* Text. */
  CUBIND_OPTIONS_ALLOW_READ = 101, /* Text. Each call adds a path. */
  CUBIND_OPTIONS_SILENCE_LIMIT_MS = 110,
  CUBIND_OPTIONS_FALLBACK = 111
};

CUBIND_EXPORT cubind_error* cubind_options_create(cubind_options** options);
CUBIND_EXPORT cubind_error* cubind_options_set_text(cubind_options* options, int field,
                                                    const char* text, size_t size);
CUBIND_EXPORT cubind_error* cubind_options_set_number(cubind_options* options, int field,
                                                      int64_t number);
CUBIND_EXPORT void cubind_options_free(cubind_options* options);

/* `options` may be NULL. */
CUBIND_EXPORT cubind_error* cubind_client_create(const cubind_options* options,
                                                 cubind_client** client);
CUBIND_EXPORT void cubind_client_free(cubind_client* client);

/* Requests. */

enum {
  CUBIND_FORMAT_AUTO = 0,
  CUBIND_FORMAT_CUBIN = 1,
  CUBIND_FORMAT_PTX = 2,
  CUBIND_FORMAT_LTOIR = 3,
  CUBIND_FORMAT_FATBIN = 4
};

enum {
  /* Texts. */
  CUBIND_REQUEST_SOURCE = 200,
  CUBIND_REQUEST_NAME = 201,
  CUBIND_REQUEST_OPTION = 202,          /* Each call adds one. */
  CUBIND_REQUEST_NAME_EXPRESSION = 203, /* Each call adds one. */
  CUBIND_REQUEST_ARCH = 204,
  CUBIND_REQUEST_TOOLKIT = 205,
  CUBIND_REQUEST_WORKING_DIRECTORY = 206,
  /* Numbers. */
  CUBIND_REQUEST_GPU = 230,
  CUBIND_REQUEST_DRIVER_VERSION = 231,
  CUBIND_REQUEST_FORMAT = 232,
  CUBIND_REQUEST_EXTRA_OUTPUT = 233, /* Each call adds a format. */
  CUBIND_REQUEST_DROP_UNSUPPORTED_TARGETS = 234,
  CUBIND_REQUEST_VERBATIM = 235,
  CUBIND_REQUEST_OMIT_IMAGE = 236,
  CUBIND_REQUEST_CACHE_ONLY = 237,
  CUBIND_REQUEST_BACKGROUND = 238,
  CUBIND_REQUEST_TIMEOUT_MS = 239,
  /* Files. */
  CUBIND_REQUEST_HEADER = 260,
  CUBIND_REQUEST_LINK_SOURCE = 261,
  CUBIND_REQUEST_LINK_OBJECT = 262,
  CUBIND_REQUEST_LINK_LIBRARY = 263 /* It has a name and no content. */
};

CUBIND_EXPORT cubind_error* cubind_request_create(cubind_request** request);
CUBIND_EXPORT cubind_error* cubind_request_set_text(cubind_request* request, int field,
                                                    const char* text, size_t size);
CUBIND_EXPORT cubind_error* cubind_request_set_number(cubind_request* request, int field,
                                                      int64_t number);
CUBIND_EXPORT cubind_error* cubind_request_add_file(cubind_request* request, int field,
                                                    const char* name, const char* content,
                                                    size_t size);
/* Makes the request refer to the calling thread's GPU, if it needs one, and to the present working
 * directory, so that it means the same when another thread compiles it later. */
CUBIND_EXPORT cubind_error* cubind_request_bind(cubind_request* request);
CUBIND_EXPORT void cubind_request_free(cubind_request* request);

/* Compiling. A request that fails gives an error and, as a rule, a result too, which has the log.
 * Free both. */

CUBIND_EXPORT cubind_error* cubind_compile(const cubind_client* client,
                                           const cubind_request* request, cubind_result** result);
CUBIND_EXPORT cubind_error* cubind_compile_async(const cubind_client* client,
                                                 const cubind_request* request,
                                                 cubind_pending** pending);

/* Waits at most the given time. Returns nonzero if the compile has ended. */
CUBIND_EXPORT int cubind_pending_wait(const cubind_pending* pending, uint32_t milliseconds);
/* Waits for the compile, and returns what cubind_compile would. */
CUBIND_EXPORT cubind_error* cubind_pending_get(const cubind_pending* pending,
                                               cubind_result** result);
CUBIND_EXPORT void cubind_pending_cancel(const cubind_pending* pending);
/* Cancels the compile if it is still running. */
CUBIND_EXPORT void cubind_pending_free(cubind_pending* pending);

/* Results. Returned data is valid until the result is freed, and is followed by a NUL. */

enum {
  /* Texts. */
  CUBIND_RESULT_IMAGE = 300,
  CUBIND_RESULT_LOG = 301,
  CUBIND_RESULT_CACHE = 302, /* `miss`, `memory`, `disk`, `shared` or `joined`. */
  CUBIND_RESULT_KEY = 303,
  CUBIND_RESULT_TOOLKIT = 304,
  CUBIND_RESULT_EFFECTIVE_OPTION = 305, /* By index. */
  CUBIND_RESULT_ARCH = 306,             /* By index. Empty for a target that was dropped. */
  CUBIND_RESULT_OUTPUT = 307,           /* The index is a format. */
  /* Numbers. */
  CUBIND_RESULT_FORMAT = 330,
  CUBIND_RESULT_COMPILE_MICROSECONDS = 331,
  CUBIND_RESULT_IN_PROCESS = 332
};

/* NULL if there is no such field or index. Single values have the index 0. `size` may be NULL. */
CUBIND_EXPORT const char* cubind_result_text(const cubind_result* result, int field, size_t index,
                                             size_t* size);
CUBIND_EXPORT int64_t cubind_result_number(const cubind_result* result, int field);
/* NULL unless `expression` is one of the request's name expressions. */
CUBIND_EXPORT const char* cubind_result_lowered_name(const cubind_result* result,
                                                     const char* expression);
CUBIND_EXPORT void cubind_result_free(cubind_result* result);

/* What an image's kernels need. Reading it takes no GPU and no daemon. */

enum {
  CUBIND_RESOURCES_REGISTERS = 500,    /* For each thread. */
  CUBIND_RESOURCES_SHARED_BYTES = 501, /* Static, for each block, with what the system reserves. */
  CUBIND_RESOURCES_LOCAL_BYTES = 502   /* For each thread. */
};

/* Takes a cubin, a fatbin or PTX. Each number is the largest among a fatbin's archs. */
CUBIND_EXPORT cubind_error* cubind_resources_create(const void* image, size_t size,
                                                    cubind_resources** resources);
/* The kernel's lowered name. NULL past the last one. */
CUBIND_EXPORT const char* cubind_resources_kernel(const cubind_resources* resources, size_t index);
/* -1 if the image does not say, as PTX does not. */
CUBIND_EXPORT int64_t cubind_resources_number(const cubind_resources* resources, int field,
                                              size_t index);
CUBIND_EXPORT void cubind_resources_free(cubind_resources* resources);

/* Launching. GPUs are numbered as the CUDA runtime numbers them. */

/* The GPU of the calling thread's context, or else 0. */
CUBIND_EXPORT cubind_error* cubind_current_device(int* device);

/* Loads into the GPU's primary context, the one that the CUDA runtime and frameworks use. The
 * calling thread's own context is left as it is. */
CUBIND_EXPORT cubind_error* cubind_module_load(const void* image, size_t size, int device,
                                               cubind_module** module);
/* The same, with the PTX that the image was made from. It tells the floats among the parameters of
 * `extern "C"` kernels. */
CUBIND_EXPORT cubind_error* cubind_module_load_with_ptx(const void* image, size_t size,
                                                        const char* ptx, size_t ptx_size,
                                                        int device, cubind_module** module);
CUBIND_EXPORT void cubind_module_free(cubind_module* module);

/* An origin keeps a result's request, in order to find its kernels' parameter types. Create it as
 * soon as the result is ready. It does no work until a kernel is created. */
CUBIND_EXPORT cubind_error* cubind_origin_create(const cubind_result* result,
                                                 cubind_origin** origin);
/* As cubind_module_load_with_ptx, for that result's image. */
CUBIND_EXPORT cubind_error* cubind_module_load_with_origin(const void* image, size_t size,
                                                           const char* ptx, size_t ptx_size,
                                                           const cubind_origin* origin, int device,
                                                           cubind_module** module);
/* The types as text, to store with the image. Appended to `ptx`, it takes the origin's place. It
 * holds none of the source, and is valid until the origin is freed. */
CUBIND_EXPORT cubind_error* cubind_origin_text(const cubind_origin* origin, const void* image,
                                               size_t size, const char* ptx, size_t ptx_size,
                                               const char** text);
CUBIND_EXPORT void cubind_origin_free(cubind_origin* origin);

/* Takes an `extern "C"` name or a lowered name. The kernel keeps its module loaded. */
CUBIND_EXPORT cubind_error* cubind_kernel_create(const cubind_module* module, const char* name,
                                                 cubind_kernel** kernel);
/* The parameter's size. 0 past the last one, and -1 if it is not known (only before CUDA 12.4). */
CUBIND_EXPORT int64_t cubind_kernel_parameter_size(const cubind_kernel* kernel, size_t index);

enum {
  CUBIND_PARAMETER_UNKNOWN = 0,
  CUBIND_PARAMETER_BOOL = 1,
  CUBIND_PARAMETER_SIGNED = 2,
  CUBIND_PARAMETER_UNSIGNED = 3,
  CUBIND_PARAMETER_INTEGER = 4,
  CUBIND_PARAMETER_FLOAT = 5,
  CUBIND_PARAMETER_BFLOAT16 = 6,
  CUBIND_PARAMETER_FLOAT_PAIR = 7,
  CUBIND_PARAMETER_POINTER = 8,
  CUBIND_PARAMETER_CONST_POINTER = 9,
  CUBIND_PARAMETER_STRUCT = 10
};

/* One of the above. -1 past the last parameter, or if their number is not known. */
CUBIND_EXPORT int cubind_kernel_parameter_kind(const cubind_kernel* kernel, size_t index);
/* The parameter's type as NumPy and PyTorch name it, such as `float32`, or else `struct` or
 * `pointer`. `lanes` is above 1 for a vector type. NULL if the type is not known. */
CUBIND_EXPORT const char* cubind_kernel_parameter_type(const cubind_kernel* kernel, size_t index,
                                                       size_t* lanes);
/* Why some of the kernel's parameter types are not known. NULL if all are. */
CUBIND_EXPORT const char* cubind_kernel_type_problem(const cubind_kernel* kernel);
/* Fails if the parameter cannot take such an array. The message completes "the argument ...". */
CUBIND_EXPORT cubind_error* cubind_kernel_check_array(const cubind_kernel* kernel, size_t index,
                                                      const char* dtype, size_t item_size,
                                                      int read_only);
/* The bits of the nearest value of a float type of at most 4 bytes, such as `bfloat16`. -1 if the
 * number is out of its range. */
CUBIND_EXPORT int64_t cubind_float_bits(const char* type, double number);
CUBIND_EXPORT cubind_error* cubind_kernel_max_cooperative_blocks(const cubind_kernel* kernel,
                                                                 const uint32_t block[3],
                                                                 uint32_t shared_bytes,
                                                                 uint32_t* blocks);
/* `shape` is the grid's x, y and z, then the block's. `arguments` holds `count` values, one after
 * the other without padding, and `sizes` says how many bytes each has. */
CUBIND_EXPORT cubind_error* cubind_kernel_launch(const cubind_kernel* kernel,
                                                 const uint32_t shape[6], uint32_t shared_bytes,
                                                 void* stream, const void* arguments,
                                                 const size_t* sizes, size_t count);

enum {
  CUBIND_LAUNCH_CLUSTER = 1, /* Use `cluster`. */
  CUBIND_LAUNCH_COOPERATIVE = 2,
  CUBIND_LAUNCH_DEPENDENT = 4
};

/* A struct, so that a binding makes one cheap call for each launch. Its layout will not change. */
typedef struct cubind_launch {
  const cubind_kernel* kernel;
  const size_t* sizes;
  size_t count;
  void* stream;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t cluster[3];
  uint32_t shared_bytes;
  uint64_t flags; /* A flag that the library does not know is refused. */
} cubind_launch;

/* As cubind_kernel_launch, with clusters, cooperative launch and dependent launch. */
CUBIND_EXPORT cubind_error* cubind_kernel_launch_ex(const cubind_launch* launch,
                                                    const void* arguments);
/* The same, with a CUBIND_PARAMETER_ value for each argument. Each is then converted to its
 * parameter's type or refused, as by Kernel::Launch. The other functions check only the sizes. */
CUBIND_EXPORT cubind_error* cubind_kernel_launch_typed(const cubind_launch* launch,
                                                       const void* arguments, const int* kinds);
/* As cubind_kernel_launch_ex, with the arguments right behind the struct. For a binding, one buffer
 * is cheaper. */
CUBIND_EXPORT cubind_error* cubind_kernel_launch_packed(const cubind_launch* launch);
CUBIND_EXPORT void cubind_kernel_free(cubind_kernel* kernel);

/* Other libraries' arrays. These functions use each GPU's primary context. */

/* The GPU whose memory holds `address`. -1 for managed memory and the host's. */
CUBIND_EXPORT cubind_error* cubind_device_of_address(const void* address, int* device);
/* Makes later work in `stream` wait for the work that is now in `awaited`. It does not block. */
CUBIND_EXPORT cubind_error* cubind_stream_wait(int device, void* stream, int awaited_device,
                                               void* awaited);
/* Whether a CUDA graph is capturing the stream's work. */
CUBIND_EXPORT cubind_error* cubind_stream_is_capturing(int device, void* stream, int* capturing);
/* Blocks until the stream's work is done. It disturbs no capture of another stream. */
CUBIND_EXPORT cubind_error* cubind_stream_synchronize(int device, void* stream);
/* Writes a tiled CUtensorMap to `map`, which has 128 bytes and need not be aligned. The arguments
 * are those of cuTensorMapEncodeTiled, with no interleaving and element strides of 1. */
CUBIND_EXPORT cubind_error* cubind_tensor_map_encode(int device, void* map, int data_type,
                                                     uint32_t rank, void* address,
                                                     const uint64_t* shape, const uint64_t* strides,
                                                     const uint32_t* box, int swizzle,
                                                     int l2_promotion, int out_of_bounds_fill);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* CUBIND_CUBIND_H_ */
