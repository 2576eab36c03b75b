package verbs

import "sync/atomic"

// pollingOff belongs to the process, like the CPUs that polling uses.
var pollingOff atomic.Bool

// SetPolling says whether busy connections may poll for a moment before they sleep. At first they may.
func SetPolling(allowed bool) { pollingOff.Store(!allowed) }
