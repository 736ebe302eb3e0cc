/* Cofactor's C interface, in C99. Link to cofactor::cofactor, or ask pkg-config for "cofactor".
 *
 * A function that can fail returns NULL for success, or else a status that the caller frees. A
 * model never changes, and any number of threads may use a model or a session at once. Text is
 * UTF-8. */
#ifndef COFACTOR_C_API_H_
#define COFACTOR_C_API_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cofactor_status cofactor_status;
typedef struct cofactor_model cofactor_model;
typedef struct cofactor_session cofactor_session;
struct DLManagedTensorVersioned; /* of dlpack.h */

typedef enum {
  COFACTOR_OK = 0,
  COFACTOR_INVALID = 1, /* an unusable model, input or request */
  COFACTOR_FAILED = 2,  /* the run failed on its data, such as a singular matrix */
  COFACTOR_TIMED_OUT = 3,
  COFACTOR_OUT_OF_MEMORY = 4,
  COFACTOR_INTERNAL = 5
} cofactor_code;

cofactor_code cofactor_status_code(const cofactor_status* status);
/* It lives as long as the status. */
const char* cofactor_status_message(const cofactor_status* status);
/* This and the other functions that free take NULL too. */
void cofactor_status_free(cofactor_status* status);

/* Element types, numbered as in ONNX. */
enum {
  COFACTOR_FLOAT32 = 1,
  COFACTOR_UINT8 = 2,
  COFACTOR_INT8 = 3,
  COFACTOR_UINT16 = 4,
  COFACTOR_INT16 = 5,
  COFACTOR_INT32 = 6,
  COFACTOR_INT64 = 7,
  COFACTOR_BOOL = 9,
  COFACTOR_FLOAT16 = 10,
  COFACTOR_FLOAT64 = 11,
  COFACTOR_UINT32 = 12,
  COFACTOR_UINT64 = 13,
  COFACTOR_COMPLEX64 = 14,
  COFACTOR_COMPLEX128 = 15,
  COFACTOR_BFLOAT16 = 16
};

/* An input or an output. It lives as long as its model or session. */
typedef struct {
  const char* name;
  int dtype;
  int rank;                     /* -1 if it is unknown */
  const int64_t* shape;         /* -1 for an open size */
  const char* const* dim_names; /* "" for a dimension without a name */
  int has_default;
} cofactor_port;

/* A .onnx file, or ONNX's text syntax as .onnxtxt. */
cofactor_status* cofactor_model_load(const char* path, cofactor_model** model);
/* The bytes of a .onnx file that has no external data. */
cofactor_status* cofactor_model_parse(const void* bytes, size_t size, cofactor_model** model);
cofactor_status* cofactor_model_save(const cofactor_model* model, const char* path);
const cofactor_port* cofactor_model_inputs(const cofactor_model* model, size_t* count);
const cofactor_port* cofactor_model_outputs(const cofactor_model* model, size_t* count);
void cofactor_model_free(cofactor_model* model);

/* The transforms, each of which makes a new model. A list of names ends with NULL, and a list that
 * is NULL stands for the default. */
enum { COFACTOR_AUTO_MODE = 0, COFACTOR_FORWARD_MODE = 1, COFACTOR_REVERSE_MODE = 2 };
cofactor_status* cofactor_grad(const cofactor_model* model, const char* const* wrt,
                               const char* const* of, cofactor_model** result);
cofactor_status* cofactor_jvp(const cofactor_model* model, const char* const* wrt,
                              const char* const* of, cofactor_model** result);
cofactor_status* cofactor_jacobian(const cofactor_model* model, const char* const* wrt,
                                   const char* const* of, int batch_dims, int mode,
                                   cofactor_model** result);
cofactor_status* cofactor_hessian(const cofactor_model* model, const char* const* wrt,
                                  const char* const* of, int batch_dims, cofactor_model** result);
cofactor_status* cofactor_vmap(const cofactor_model* model, const char* const* shared,
                               const char* axis_name, cofactor_model** result);

/* All zeros are the defaults, and so is NULL in place of the whole. */
typedef struct {
  const char* device; /* "cpu", "cuda" or "cuda:N" */
  int threads;
  int nan_on_failure; /* a singular matrix gives NaN, and no error */
  int no_fusion;
  const uint64_t* seed;
} cofactor_session_options;

/* The session does not need the model afterwards. */
cofactor_status* cofactor_session_create(const cofactor_model* model,
                                         const cofactor_session_options* options,
                                         cofactor_session** session);
/* Those of a run: the model's, less its state, which the session carries. */
const cofactor_port* cofactor_session_inputs(const cofactor_session* session, size_t* count);
const cofactor_port* cofactor_session_outputs(const cofactor_session* session, size_t* count);
void cofactor_session_free(cofactor_session* session);

enum { COFACTOR_CPU = 0, COFACTOR_CUDA = 1 };

/* A view of the caller's memory, which is dense and row-major. All zeros leave an input out. */
typedef struct {
  void* data;
  int dtype;
  int rank;
  const int64_t* shape;
  int device;
  int device_index;
} cofactor_tensor;

/* Views a DLTensor, which must be dense. */
cofactor_status* cofactor_tensor_from_dlpack(const void* dl_tensor, cofactor_tensor* view);

/* All zeros are the defaults, and so is NULL in place of the whole. */
typedef struct {
  double timeout_seconds;
  /* NULL, or the address of a cudaStream_t whose work the run follows. If the host has no part in
   * the run and no check to report, it is queued there and may not have finished on return. */
  const void* stream;
} cofactor_run_options;

/* Inputs and outputs go by position. An output may share memory with an input. */
cofactor_status* cofactor_session_run(const cofactor_session* session,
                                      const cofactor_tensor* inputs, size_t num_inputs,
                                      const cofactor_tensor* outputs, size_t num_outputs,
                                      const cofactor_run_options* options);
/* Allocates the outputs, for a caller who does not know their shapes, and who calls their deleters.
 * They are on the session's device if any input is, and otherwise on the CPU. */
cofactor_status* cofactor_session_run_to_dlpack(const cofactor_session* session,
                                                const cofactor_tensor* inputs, size_t num_inputs,
                                                struct DLManagedTensorVersioned** outputs,
                                                size_t num_outputs,
                                                const cofactor_run_options* options);

/* State goes by the name of its input, and is copied. */
cofactor_status* cofactor_session_get_state(const cofactor_session* session, const char* name,
                                            const cofactor_tensor* target);
cofactor_status* cofactor_session_set_state(const cofactor_session* session, const char* name,
                                            const cofactor_tensor* value);
cofactor_status* cofactor_session_reset_state(const cofactor_session* session);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
