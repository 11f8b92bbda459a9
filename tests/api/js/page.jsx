// A chat page on useStream. Its address holds the API's URL, the key and the thread.
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { useStream } from "@langchain/langgraph-sdk/react";

const address = new URL(location.href);

function Chat() {
  const [threadId, setThreadId] = useState(address.searchParams.get("thread"));
  const stream = useStream({
    apiUrl: address.searchParams.get("api"),
    apiKey: address.searchParams.get("key"),
    assistantId: "chat",
    threadId,
    reconnectOnMount: true,
    fetchStateHistory: { limit: 50 },
    onThreadId(id) {
      address.searchParams.set("thread", id);
      history.replaceState(null, "", address);
      setThreadId(id);
    },
  });
  const say = (text, options) => stream.submit({ messages: [{ type: "human", content: text }] }, options);
  const before = (message) => ({ checkpoint: stream.getMessagesMetadata(message).firstSeenState.parent_checkpoint });

  return (
    <main aria-busy={stream.isLoading || stream.isThreadLoading}>
      {stream.messages.map((message) => {
        const { branch, branchOptions } = stream.getMessagesMetadata(message) ?? {};
        return (
          <article key={message.id}>
            <p>{`${message.type}: ${message.content || message.tool_calls?.map((call) => call.name)}`}</p>
            {message.type === "ai" && <button onClick={() => stream.submit(undefined, before(message))}>Regenerate</button>}
            {message.type === "human" && <button onClick={() => say("edited", before(message))}>Edit</button>}
            {branchOptions?.indexOf(branch) > 0 && (
              <button onClick={() => stream.setBranch(branchOptions[branchOptions.indexOf(branch) - 1])}>Previous</button>
            )}
          </article>
        );
      })}
      {stream.interrupt?.value && (
        <button onClick={() => stream.submit(undefined, { command: { resume: "yes" } })}>
          Approve {stream.interrupt.value.approve}
        </button>
      )}
      {stream.error ? <output>{String(stream.error)}</output> : null}
      <input onKeyDown={(event) => event.key === "Enter" && say(event.target.value)} />
    </main>
  );
}

createRoot(document.body.appendChild(document.createElement("div"))).render(<Chat />);
