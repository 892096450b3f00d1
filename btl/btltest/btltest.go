// Package btltest checks a module against the contract of package btl.
//
// The suite opens several modules in one process and polls them all, so a module
// may need any number of polls on either side to get something done. What it
// offers (RDMA, several lanes) is found from its endpoints.
package btltest

import (
	"testing"

	"github.com/rankwire/rankwire/btl"
)

// Open opens the module under test, or fails t. The modules that it returns must
// reach each other. The suite closes them.
type Open = func(t *testing.T, cfg btl.Config) btl.Module

// Run runs the whole suite, as subtests of t.
//
// To have a peer to kill, it starts the test binary again and runs t there, so t
// must get to Run under the same name each time. It also counts the process's
// goroutines and descriptors, so t must not be parallel.
func Run(t *testing.T, open Open) {
	RunInProcess(t, open)
	t.Run("KilledPeerIsLostAndMayComeBack", func(t *testing.T) { killedPeer(newWorld(t, open)) })
}

// RunInProcess is Run for a module that cannot reach another process.
func RunInProcess(t *testing.T, open Open) {
	for _, check := range []struct {
		name string
		run  func(*world)
	}{
		{"BothSidesAgreeOnLimits", limitsAgree},
		{"RepeatedDialsMakeOneEndpointAPath", repeatedDials},
		{"SimultaneousDialsMakeOneEndpointAPath", simultaneousDials},
		{"EveryPairOfRanksHasItsOwnLane", allPairs},
		{"MalformedAddressIsUnreachable", malformedAddress},
		{"WrongSecretNeverConnects", wrongSecret},
		{"UnknownJobConnectsOnlyOnceAdded", unknownJob},
		{"FramesUpToMaxPayloadArrive", frameSizes},
		{"OversizeFrameIsRefusedAndEndpointStaysUsable", oversizeFrame},
		{"LongStreamsKeepOrderAndContent", longStreams},
		{"BusyEndpointBecomesWritable", backPressure},
		{"BatchLeavesWithNextPollOrPlainCommit", batches},
		{"CallbacksMaySendAndDial", callbacksSend},
		{"CallbackMayCloseItsEndpoint", callbackCloses},
		{"DialWakesUnarmedPeer", dialWakes},
		{"UrgentFrameWakesComputingPeer", urgentWakes},
		{"StalledSenderAndComputingPeerWakeEachOther", stallWakes},
		{"SleepersMissNoWakeUp", noLostWakeUp},
		{"GetAndPutMoveExactlyTheirBytes", withRDMA(getAndPut)},
		{"KeptMemoryWorksBeforeAndAfterForget", withRDMA(keptMemory)},
		{"ManyOperationsEachEndOnce", withRDMA(manyOperations)},
		{"RDMAOutOfBoundsFailsAndTouchesNothing", withRDMA(outOfBounds)},
		{"RDMAOverMaxIsRefused", withRDMA(overMaxRDMA)},
		{"RDMAAdvancesWhileBothSidesCompute", withRDMA(rdmaWakes)},
		{"CallbacksMayRegisterAndTransfer", withRDMA(callbacksTransfer)},
		{"ModuleCloseFinishesWorkInFlight", moduleClose},
		{"EndpointCloseFinishesWorkInFlight", endpointClose},
		{"PeerCloseEndsOperationsInFlight", peerClose},
		{"BothSidesMayCloseAtOnce", bothClose},
		{"ClosedPeerIsUnreachable", closedPeer},
		{"PeerComesBackUnderTheSameName", comeBack},
		{"CloseLeavesNoGoroutineOrDescriptor", noLeaks},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(newWorld(t, open)) })
	}
}
