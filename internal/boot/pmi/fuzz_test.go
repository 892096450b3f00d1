package pmi

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzServer gives three ranks a script. Each line starts with a byte that chooses the rank, and
// is a request, or else "lose" or "exit".
func FuzzServer(f *testing.F) {
	f.Add("0cmd=init pmi_version=1\n0cmd=put key=k value=v\n1cmd=get key=k\n0cmd=barrier_in\n1cmd=barrier_in\n2cmd=barrier_in\n0cmd=finalize\n0exit")
	f.Add("0cmd=barrier_in\n0cmd=barrier_in\n0lose\n1cmd=barrier_in\n2lose\n1cmd=abort exitcode=256")
	f.Add("0cmd=publish_name service=s port=p\n1cmd=lookup_name service=s\n2cmd=unpublish_name service=s\n0cmd=rankwire_tether version=1")
	f.Add("0cmd=get_maxes\n1cmd=get_appnum\n2cmd=get_universe_size\n0cmd=get_my_kvsname\n0cmd=get key=PMI_process_mapping\n1mcmd=spawn")
	f.Fuzz(func(t *testing.T, script string) {
		s := NewServer([]int{0, 0, 1})
		var replies [3]strings.Builder
		var asked [3]int
		for line := range strings.Lines(script) {
			rank, request := int(line[0])%3, strings.TrimSuffix(line[1:], "\n")
			var failure *Failure
			switch request {
			case "lose":
				s.Lose(rank)
			case "exit":
				failure = s.Exited(rank)
			default:
				asked[rank]++
				failure = s.Handle(rank, request, &replies[rank])
			}
			if failure != nil {
				require.Equal(t, failure.Code&0xff, failure.Code, "an exit code")
				require.True(t, failure.Code != 0 || failure.Aborted, "only an abort fails with 0")
				return
			}
			waiting := 0
			for _, m := range s.members {
				if m.barrier != nil {
					waiting++
				}
			}
			require.Equal(t, waiting, s.waiting)
			require.True(t, waiting == 0 || waiting < 3-s.lost, "a full barrier is released")
		}
		for rank := range replies {
			lines := slices.Collect(strings.Lines(replies[rank].String()))
			require.LessOrEqual(t, len(lines), asked[rank], "one reply for each request")
			for _, line := range lines {
				require.Regexp(t, `^cmd=\w+ rc=[01]\b.*\n$`, line)
			}
		}
	})
}

// recording is a launcher that gives its replies whatever is asked, and the last one for ever.
type recording struct {
	t       *testing.T
	replies []string
	pending string
	left    int // requests that may yet come
}

func (r *recording) Write(request []byte) (int, error) {
	r.left--
	require.Positive(r.t, r.left, "the client never stops asking")
	require.Regexp(r.t, `^cmd=\w+( \w+=\S*)*\n$`, string(request))
	r.pending += r.replies[0] + "\n"
	r.replies = r.replies[min(1, len(r.replies)-1):]
	return len(request), nil
}

func (r *recording) Read(p []byte) (int, error) {
	if r.pending == "" {
		return 0, io.EOF
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func (r *recording) Close() error { return nil }

func FuzzClient(f *testing.F) {
	const handshake = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=job\ncmd=get_result value=(vector,(0,2,1))\n"
	f.Add(handshake + "cmd=get_result value=4:YW\ncmd=get_result value=Jj\ncmd=put_result\ncmd=barrier_out\ncmd=finalize_ack")
	f.Add(handshake + "cmd=get_result rc=1 msg=key_not_found")
	f.Add(handshake + "cmd=get_result value=4:\ncmd=get_result value=")
	f.Add(handshake + "cmd=get_result value=2:!!")
	f.Add("cmd=response_to_init\ncmd=my_kvsname kvsname=rankwire_1\ncmd=get_result rc=1\ncmd=get_result value=(vector,(0,1,3))")
	f.Fuzz(func(t *testing.T, replies string) {
		const size = 3
		c, err := NewClient(&recording{t: t, replies: strings.Split(replies, "\n"), left: 2*len(replies) + 10}, 1, size)
		if err != nil {
			return
		}
		require.Contains(t, []int{0, size}, len(c.Hosts()))
		if _, err := c.Get(0, "key"); err != nil {
			require.ErrorContains(t, err, "key key")
		}
		for _, err := range []error{c.Put("key", []byte("abc")), c.Barrier(), c.Finalize()} {
			if err != nil {
				require.ErrorContains(t, err, "PMI ")
			}
		}
	})
}

func FuzzMapping(f *testing.F) {
	f.Add("(vector,(0,2,4),(2,1,1))", uint16(8))
	f.Add("(vector,(0,1,1))", uint16(0))
	f.Add("(vector,(9223372036854775807,2,1))", uint16(1))
	f.Fuzz(func(t *testing.T, text string, last uint16) {
		size := int(last)%2048 + 1
		hosts := parseMapping(text, size)
		if hosts == nil {
			return
		}
		require.Len(t, hosts, size)
		require.GreaterOrEqual(t, slices.Min(hosts), 0)
		require.Equal(t, hosts, parseMapping(formatMapping(hosts), size))
	})
}
