/* The C interface: from_c MODEL [DEVICE] runs the Jacobian of examples/kalman_update.onnxtxt. */
#include <stdio.h>
#include <stdlib.h>

#include "cofactor/c_api.h"

static void check(cofactor_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", cofactor_status_message(status));
  cofactor_status_free(status);
  exit(1);
}

int main(int argc, char** argv) {
  cofactor_model* model = NULL;
  cofactor_model* with_gain = NULL;
  const char* const of[] = {"state", NULL};
  check(cofactor_model_load(argc > 1 ? argv[1] : "examples/kalman_update.onnxtxt", &model));
  check(cofactor_jacobian(model, NULL, of, 1, COFACTOR_AUTO_MODE, &with_gain));

  cofactor_session* session = NULL;
  const cofactor_session_options options = {.device = argc > 2 ? argv[2] : "cpu"};
  check(cofactor_session_create(with_gain, &options, &session));
  cofactor_model_free(model);
  cofactor_model_free(with_gain);

  float z[2] = {1, 0.5F}, state[4], log_likelihood[1], gain[4 * 2];
  const cofactor_tensor inputs[] = {
      {.data = z, .dtype = COFACTOR_FLOAT32, .rank = 2, .shape = (int64_t[]){1, 2}}};
  const cofactor_tensor outputs[] = {
      {.data = state, .dtype = COFACTOR_FLOAT32, .rank = 2, .shape = (int64_t[]){1, 4}},
      {.data = log_likelihood, .dtype = COFACTOR_FLOAT32, .rank = 1, .shape = (int64_t[]){1}},
      {.data = gain, .dtype = COFACTOR_FLOAT32, .rank = 3, .shape = (int64_t[]){1, 4, 2}}};
  check(cofactor_session_run(session, inputs, 1, outputs, 3, NULL));

  printf("%s:", cofactor_session_outputs(session, NULL)[2].name);
  for (int i = 0; i < 4 * 2; ++i) printf(" %g", gain[i]);
  printf("\n");
  cofactor_session_free(session);
  return 0;
}
