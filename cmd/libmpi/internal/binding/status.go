package binding

import (
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/pml"
)

// statusAt returns nil if the program ignores the status.
func statusAt(a address) *abi.Status {
	if a <= abi.StatusIgnore {
		return nil
	}
	return cast[abi.Status](a)
}

var emptyStatus = abi.Status{Source: abi.AnySource, Tag: abi.AnyTag}

// putStatus leaves the error as it is, which MPI sets only in calls on several requests.
func putStatus(to *abi.Status, s abi.Status) {
	if to != nil {
		s.Error = to.Error
		*to = s
	}
}

// report describes a message. Remote is that of its communicator.
func report(to *abi.Status, s pml.Status, remote int) {
	if to == nil {
		return
	}
	if to.Source, to.Tag = int32(s.Source-remote), int32(s.Tag); s.Source == pml.ProcNull {
		to.Source = abi.ProcNull
	} else if s.Source == pml.AnySource {
		to.Source = abi.AnySource
	}
	to.Set(s.Count, false)
}

// status is an argument that cannot be ignored.
type status = abi.Status

func mpiGetCount(s *status, t *datatype) count {
	switch {
	case s.Bytes() == 0:
		return 0
	case t.Size == 0 || s.Bytes()%t.Size != 0:
		return abi.Undefined
	}
	return s.Bytes() / t.Size
}

//mpi:wide Get_elements_x
func mpiGetElements(s *status, t *datatype) count {
	if n, whole := t.ElementsIn(s.Bytes()); whole {
		return n
	}
	return abi.Undefined
}

//mpi:wide Status_set_elements_x
func mpiStatusSetElements(s *status, t *datatype, n count) {
	s.Set(t.BytesOf(nonNegative(n, "the count")), s.Cancelled())
}

func mpiTestCancelled(s *status) bool         { return s.Cancelled() }
func mpiStatusSetCancelled(s *status, c bool) { s.Set(s.Bytes(), c) }

func mpiStatusGetSource(s *status) int       { return int(s.Source) }
func mpiStatusGetTag(s *status) int          { return int(s.Tag) }
func mpiStatusGetError(s *status) int        { return int(s.Error) }
func mpiStatusSetSource(s *status, rank int) { s.Source = int32(rank) }
func mpiStatusSetTag(s *status, tag int)     { s.Tag = int32(tag) }
func mpiStatusSetError(s *status, code int)  { s.Error = int32(code) }

// mpiStatusC2f copies, since Fortran has the same five integers.
//
//mpi:also Status_f2c Status_c2f08 Status_f082c Status_f2f08 Status_f082f
func mpiStatusC2f(from, to *status) { *to = *from }
