// Ends many spans at once, each with a child, in the real JavaScript SDK.
import {context, trace} from '@opentelemetry/api';
import {OTLPTraceExporter} from '@opentelemetry/exporter-trace-otlp-http';
import {BatchSpanProcessor, NodeTracerProvider} from '@opentelemetry/sdk-trace-node';

const provider = new NodeTracerProvider({spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())]});
const tracer = provider.getTracer('burst');
for (let index = 0; index < Number(process.argv[2]); index++) {
  const parent = tracer.startSpan('checkout');
  tracer.startSpan('query', {}, trace.setSpan(context.active(), parent)).end();
  parent.end();
}
await provider.shutdown();
