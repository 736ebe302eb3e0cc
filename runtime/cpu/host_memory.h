#pragma once

#include <cstddef>

namespace cofactor {

// Aligned to Provider::kAlignment, or null if there is no memory.
//
// The system clears a new large block page by page, which takes longer than inverting the small
// matrices that fill it. So freed ones are kept for requests of the same size: 64 MiB of any, and
// up to 2 GiB of the largest, whose pages the system may take at any time.
void* AllocateOnHost(size_t bytes);
void FreeOnHost(void* memory, size_t bytes);

}  // namespace cofactor
